"""The CPU kernels of `sgl_kernel` that the tiny models need, in plain torch.

They do the real arithmetic, on the slots that SGLang names. Its Triton kernels stay its own, and
run in Triton's interpreter.
"""

import importlib

import torch

from slotsim.backend.sglang import source
from slotsim.backend.sglang.live.kernels import attention, drafts, states

_OPERATORS = {
    "extend_attention_cpu": attention.extend,
    "decode_attention_cpu": attention.decode,
    "fused_gdn_gating_cpu": states.gates,
    "fused_sigmoid_gating_delta_rule_update_cpu": states.decode,
}
_FUNCTIONS = {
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


def replace_stubs() -> None:
    """Call once SGLang has imported its stub of `sgl_kernel`."""
    kernels = {}
    for module_name, functions in _FUNCTIONS.items():
        library = importlib.import_module(module_name)
        kernels |= {id(getattr(library, name)): each for name, each in functions.items()}
    libraries = list(map(importlib.import_module, _FUNCTIONS))
    for names in map(vars, (*source.loaded_modules(), *libraries)):
        names.update({key: kernels[id(old)] for key, old in names.items() if id(old) in kernels})
