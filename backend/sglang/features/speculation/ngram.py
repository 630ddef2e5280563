"""Speculative decoding through SGLang's n-gram worker, with stand-ins for its corpus and kernels.

The worker, the over-allocation, the track plan and the handling of results stay SGLang's. The
drafts are one chain, so accepted tokens are already in place and no KV has to move.
"""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from slotsim.backend.sglang import source
from slotsim.backend.sglang.features.speculation.verify import accept
from slotsim.backend.sglang.machine import nothing
from slotsim.backend.sglang.model.forward import IllegalAccess
from slotsim.backend.sglang.model.storage import Array

_WORKER = "speculative.ngram_worker"


class Corpus:
    """It proposes only each request's last token. The forward makes up the drafts after it."""

    synchronize = reset = batch_put = erase_match_state = staticmethod(nothing)

    def __init__(self, *, draft_token_num: int, **_: object) -> None:
        self._width = draft_token_num

    def batch_get(
        self, rids: Sequence[str], tails: Sequence[Sequence[int]], lengths: Sequence[int]
    ) -> tuple[Array, Array]:
        drafts = np.zeros((len(tails), self._width), dtype=np.int64)
        drafts[:, 0] = [tail[-1] for tail in tails]
        chain = np.tri(self._width, dtype=np.int64)
        return drafts.reshape(-1), np.tile(chain.reshape(-1), len(tails))


def install() -> None:
    for name, stand_in in {
        "NgramCorpus": Corpus,
        "reconstruct_indices_from_tree_mask": _chain_positions,
        "reconstruct_indices_from_tree_mask_func": _chain_positions,
        "move_accept_tokens_to_target_kvcache": nothing,
        "assign_extend_cache_locs_func": _draft_slots,
        "eagle_sample": lambda _, batch, output, *__, **___: accept(output),
        "accept_draft_tree": _accept_tree,
    }.items():
        source.replace(f"{_WORKER}:{name}", stand_in)
    source.replace("mem_cache.allocation:assign_req_to_token_pool_cpu", _write_rows)


def _chain_positions(
    _mask: torch.Tensor, lengths: torch.Tensor, positions: torch.Tensor, *_: object
) -> None:
    depths = torch.arange(len(positions) // len(lengths), device=positions.device)
    positions.copy_((lengths[:, None] + depths).flatten())


def _draft_slots(
    *,
    req_pool_indices: torch.Tensor,
    req_to_token: torch.Tensor,
    start_offset: torch.Tensor,
    draft_token_num: int,
    **_: object,
) -> torch.Tensor:
    positions = start_offset[:, None] + torch.arange(draft_token_num, device=start_offset.device)
    return req_to_token[req_pool_indices[:, None], positions].flatten().long()


def _write_rows(
    rows: torch.Tensor,
    table: torch.Tensor,
    starts: torch.Tensor,
    ends: torch.Tensor,
    slot_ids: torch.Tensor,
    _: int,
) -> None:
    """The kernel that copies newly drawn slots into their requests' rows.

    It knows no row's end, so what does not fit in one goes into the next.
    """
    pieces, cells = torch.split(slot_ids, (ends - starts).tolist()), table.view(-1)
    for row, start, piece in zip(rows.tolist(), starts.tolist(), pieces, strict=True):
        first = row * table.shape[1] + start
        if first + len(piece) > len(cells):
            raise IllegalAccess(f"illegal memory access: a write past the token table's row {row}")
        cells[first : first + len(piece)] = piece


def _accept_tree(*_: object, logits_output: Any, **__: object) -> Any:
    tokens, lengths, index = accept(logits_output)
    return SimpleNamespace(
        tokens=tokens, accept_lens=lengths, accept_index=index, compute_logprobs=nothing
    )
