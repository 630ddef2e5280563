"""Torch code for each function of `sgl_kernel` that a tiny model calls.

Each reads and writes the slots that SGLang names, so a wrong slot gives a wrong token. The Triton
kernels are left as SGLang has them, and are interpreted.
"""

import functools
import importlib
from typing import Any

import torch

from slotsim.backend.sglang import source
from slotsim.backend.sglang.live.kernels import attention, drafts, states

_BACKEND = "layers.attention.intel_amx_backend:IntelAMXAttnBackend"
_OPERATORS = {
    "extend_attention_cpu": attention.extend,
    "decode_attention_cpu": attention.decode,
    "fused_gdn_gating_cpu": states.gates,
    "fused_sigmoid_gating_delta_rule_update_cpu": states.decode,
}
_FUNCTIONS: dict[str, dict[str, Any]] = {
    "sgl_kernel": {
        "assign_req_to_token_pool_cpu": drafts.write_rows,
        "assign_extend_cache_locs_cpu": drafts.read_rows,
        "verify_tree_greedy_cpu": drafts.verify,
        "fill_accept_out_cache_loc_cpu": drafts.accepted_slots,
        "copy_all_layer_kv_cache_cpu": drafts.move_kv,
    },
    "sgl_kernel.speculative": {"reconstruct_indices_from_tree_mask": drafts.link},
    "sgl_kernel.mamba": {
        "causal_conv1d_fn_cpu": states.convolve_prompts,
        "causal_conv1d_update_cpu": states.convolve_step,
        "chunk_gated_delta_rule_cpu": states.prefill,
    },
}


def register_operators() -> None:
    """Call before SGLang is imported."""
    for name, kernel in _OPERATORS.items():
        setattr(torch.ops.sgl_kernel, name, kernel)


def install() -> None:
    """Call once SGLang has imported its stub of `sgl_kernel`."""
    _replace_stubs()
    # Today's Triton cannot run the older releases' kernel for it.
    norm = importlib.import_module("sglang.kernels.ops.attention.fla.fused_norm_gate")
    norm.FusedRMSNormGated.forward = states.gated_norm
    if not source.locate(f"{_BACKEND}._swa_kv_indices"):
        for method in ("forward_extend", "forward_decode"):
            source.wrap(f"{_BACKEND}.{method}", around=_with_window_ids)


def _with_window_ids(real: source.Function, backend: Any, *arguments: Any, **named: Any) -> Any:
    """Before 0.5.23 the CPU's backend gives a window layer the full pool's ids, unlike a GPU's."""
    pool, is_window = backend.token_to_kv_pool, arguments[3].sliding_window_size > 0
    ids = {"translate": pool.translate_loc_from_full_to_swa} if is_window else {}
    backend.extend_attention_fwd = functools.partial(attention.extend, **ids)
    backend.decode_attention_fwd = functools.partial(attention.decode, **ids)
    return real(backend, *arguments, **named)


def _replace_stubs() -> None:
    kernels: dict[int, Any] = {}
    for module_name, functions in _FUNCTIONS.items():
        library = importlib.import_module(module_name)
        kernels |= {id(getattr(library, name)): each for name, each in functions.items()}
    libraries = list(map(importlib.import_module, _FUNCTIONS))
    for names in map(vars, (*source.loaded_modules(), *libraries)):
        names.update({key: kernels[id(old)] for key, old in names.items() if id(old) in kernels})
