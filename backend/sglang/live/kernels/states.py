"""The gated delta rule of Qwen3-Next, and the short convolution before it."""

import itertools
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from slotsim.backend.shared.defaults import SCAN_TOKENS


def convolve_prompts(inputs: Tensor, weight: Tensor, bias: Tensor | None, **named: Any) -> Tensor:
    """`inputs` has a column for each token of the batch."""
    bounds = itertools.pairwise(named["query_start_loc"].tolist())
    requests = zip(bounds, named["cache_indices"].tolist(), named["has_initial_state"], strict=True)
    outputs = []
    for (start, end), slot_id, has_state in requests:
        if not has_state:
            named["conv_states"][slot_id] = 0
        outputs.append(_convolve(inputs[:, start:end], named["conv_states"][slot_id], weight, bias))
    return torch.cat(outputs).T


def convolve_step(
    inputs: Tensor,
    states: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    _activation: str,
    conv_state_indices: Tensor,
) -> Tensor:
    requests = zip(inputs[:, :, None], conv_state_indices.tolist(), strict=True)
    return torch.cat([_convolve(own, states[slot_id], weight, bias) for own, slot_id in requests])


def _convolve(inputs: Tensor, state: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A row for each token. The state is left with the last inputs."""
    joined = torch.cat([state, inputs], dim=1)
    state.copy_(joined[:, inputs.shape[1] :])
    sums = (joined.unfold(1, weight.shape[1], 1) * weight[:, None]).sum(dim=-1).T
    return functional.silu(sums if bias is None else sums + bias)


def gates(log_rate: Tensor, a: Tensor, b: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """The log of each token's decay, and how strongly it writes."""
    log_decay = functional.softplus(a + bias) * -torch.exp(log_rate)
    return log_decay.unsqueeze(0), torch.sigmoid(b).unsqueeze(0)


def gated_norm(norm: Any, inputs: Tensor, gate: Tensor) -> Tensor:
    scale = (inputs.square().mean(dim=-1, keepdim=True) + norm.eps).rsqrt() * norm.weight
    normed: Tensor = inputs * scale * functional.silu(gate)
    return normed


def prefill(**named: Any) -> tuple[Tensor, None, Tensor]:
    """Like the GPU's kernel, it also gives the state before each block, for SGLang to track."""
    outputs, before_blocks = _scan(named["g"], named["beta"], named["initial_state"], named)
    return outputs, None, torch.stack(before_blocks).unsqueeze(0)


def decode(**named: Any) -> Tensor:
    log_decay, strength = gates(named["A_log"], named["a"], named["b"], named["dt_bias"])
    return _scan(log_decay, strength, named["initial_state_source"], named)[0]


def _scan(
    log_decay: Tensor, strength: Tensor, pool: Tensor, named: dict[str, Any]
) -> tuple[Tensor, list[Tensor]]:
    """A state maps a key to a value, for each head."""
    queries, keys = (functional.normalize(named[name][0], dim=-1) for name in "qk")
    queries, values = queries / queries.shape[-1] ** 0.5, named["v"][0]
    decay, outputs, before_blocks = log_decay[0].exp(), [], []
    bounds = itertools.pairwise(named["cu_seqlens"].tolist())
    for (start, end), slot_id in zip(bounds, named["initial_state_indices"].tolist(), strict=True):
        state = pool[slot_id].clone()
        for token in range(start, end):
            if (token - start) % SCAN_TOKENS == 0:
                before_blocks.append(state)
            state, key = state * decay[token, :, None, None], keys[token, :, None, :]
            surprise = values[token] - (state * key).sum(dim=-1)
            state = state + (strength[0, token, :, None] * surprise)[:, :, None] * key
            outputs.append((state * queries[token, :, None, :]).sum(dim=-1))
        pool[slot_id] = state
    return torch.stack(outputs).unsqueeze(0), before_blocks
