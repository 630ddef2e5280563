"""Stand-ins for the kernels that copy between the tiers: those that SGLang picks on CUDA.

Each says which rows go where, and `Copy.launch` makes that an operation. All else in the host
pools is real: their layouts, their pointer tables, and which layer a draft's rows go to.
"""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from slotsim.backend.sglang import source
from slotsim.backend.sglang.features.host.copies import Copy

_POOLS = "mem_cache.pool_host"


def install() -> None:
    allocators = source.find(f"{_POOLS}.common:ALLOC_MEMORY_FUNCS")
    allocators["cpu"] = allocators[torch.device("cpu")] = _allocate
    # SGLang leaves 10 GiB of the machine alone, and a run must start alike on every machine.
    for module in ("base", "mamba"):
        source.replace(f"{_POOLS}.{module}:HICACHE_HOST_MEMORY_RESERVE_BYTES", 0)
    platform = SimpleNamespace(capabilities=SimpleNamespace(hicache_device_kernels=True))
    for module in ("mha", "mla"):
        source.replace(f"{_POOLS}.{module}:_is_cuda", True)
        source.replace(f"{_POOLS}.{module}:current_platform", platform)
        for test in ("can_use_hicache_jit_kernel", "can_use_write_back_jit_kernel"):
            source.replace(f"{_POOLS}.{module}:{test}", lambda **_: True)
    for module in ("mha", "mla", "mamba"):
        # Without a GPU these modules import no kernel, so there is no name to replace.
        vars(source.module(f"{_POOLS}.{module}")).update(_KERNELS)
    source.wrap(
        f"{_POOLS}.mamba:MambaPoolHost._copy_tensor_all_layers_lf_pf",
        around=_with_source_known,
        required=False,
    )
    states = source.find(f"{_POOLS}.mamba:MambaPoolHost")
    states._copy_tensor_all_layers_lf_pf = staticmethod(states._copy_tensor_all_layers_lf_pf)


def _allocate(dims: Sequence[int], dtype: torch.dtype, **_: object) -> Tensor:
    """NumPy's zeros take no time or memory until they are written."""
    raw = np.zeros((*dims[:-1], dims[-1] * dtype.itemsize), np.uint8)
    return torch.from_numpy(raw).view(dtype)


def _with_source_known(real: source.Function, *arguments: Any, **keywords: Any) -> None:
    """Strided states are first gathered into a tensor that no pool has."""
    Copy.current().know(arguments[0] if arguments else keywords["src_layers"])
    real(*arguments, **keywords)


def _load_layer(
    *,
    k_cache_dst: Tensor,
    v_cache_dst: Tensor,
    k_cache_src: Tensor,
    v_cache_src: Tensor,
    indices_dst: Tensor,
    indices_src: Tensor,
    **_: object,
) -> None:
    sources, targets = [k_cache_src, v_cache_src], [k_cache_dst, v_cache_dst]
    Copy.current().launch(sources, targets, indices_src, indices_dst)


def _load_latent_layer(
    *, cache_dst: Tensor, cache_src: Tensor, indices_dst: Tensor, indices_src: Tensor, **_: object
) -> None:
    Copy.current().launch([cache_src], [cache_dst], indices_src, indices_dst)


def _load_state_layer(
    *, src: Tensor, dst: Tensor, src_indices: Tensor, dst_indices: Tensor, layer_id: int, **_: int
) -> None:
    Copy.current().launch([src[:, layer_id]], [dst], src_indices, dst_indices)


def _load_direct(
    *,
    src_ptrs: Sequence[Tensor],
    dst_ptrs: Sequence[Tensor],
    src_indices: Tensor,
    dst_indices: Tensor,
    layer_id: int,
    page_size: int,
) -> None:
    layers = [host[:, layer_id] for host in src_ptrs]
    Copy.current().launch(layers, dst_ptrs, src_indices, dst_indices, host_page_size=page_size)


def _write_layers(
    *, k_ptr_dst: Tensor, v_ptr_dst: Tensor, k_ptr_src: Tensor, v_ptr_src: Tensor, **rest: Any
) -> None:
    _write_latent_layers(
        ptr_dst=[*k_ptr_dst.tolist(), *v_ptr_dst.tolist()],
        ptr_src=[*k_ptr_src.tolist(), *v_ptr_src.tolist()],
        **{key.removeprefix("kv_"): value for key, value in rest.items()},
    )


def _write_latent_layers(
    *,
    ptr_dst: Tensor | list[int],
    ptr_src: Tensor | list[int],
    indices_dst: Tensor,
    indices_src: Tensor,
    cache_dst_stride_bytes: int,
    cache_src_stride_bytes: int,
    element_size: int,
    **_: object,
) -> None:
    copy = Copy.current()
    sources = copy.rows_at(ptr_src, element_size, cache_src_stride_bytes)
    targets = copy.rows_at(ptr_dst, element_size, cache_dst_stride_bytes)
    copy.launch(sources, targets, indices_src, indices_dst)


def _write_staged(
    *, k_ptr_src: Tensor, v_ptr_src: Tensor, dst_k: Tensor, dst_v: Tensor, **rest: Any
) -> None:
    _write_token_first([(k_ptr_src, dst_k), (v_ptr_src, dst_v)], **rest)


def _write_latent_staged(*, ptr_src: Tensor, dst: Tensor, **rest: Any) -> None:
    _write_token_first([(ptr_src, dst)], **rest)


def _write_states(*, src_ptrs: Tensor, dst: Tensor, **rest: Any) -> None:
    _write_token_first([(src_ptrs, dst)], **rest)


def _write_token_first(
    parts: Sequence[tuple[Tensor, Tensor]], *, src_indices: Tensor, dst_indices: Tensor, **_: object
) -> None:
    """Each part is a table of packed device layers, and a host buffer of [slot, layer, ...]."""
    copy, sources = Copy.current(), []
    targets: list[Tensor] = []
    for table, host in parts:
        row_bytes = host[0, 0].nbytes
        sources += copy.rows_at(table, row_bytes, row_bytes)
        targets += host.unbind(1)
    copy.launch(sources, targets, src_indices, dst_indices)


def _write_direct(
    *,
    src_ptrs: Sequence[Tensor],
    dst_ptrs: Sequence[Tensor],
    src_indices: Tensor,
    dst_indices: Tensor,
    page_size: int,
) -> None:
    layers = [layer for host in dst_ptrs for layer in host.unbind(1)]
    Copy.current().launch(src_ptrs, layers, src_indices, dst_indices, host_page_size=page_size)


def _copy_direct(
    *,
    src_layers: Sequence[Tensor],
    dst_layers: Sequence[Tensor],
    src_indices: Tensor,
    dst_indices: Tensor,
    **_: int,
) -> None:
    Copy.current().launch(src_layers, dst_layers, src_indices, dst_indices)


_KERNELS: dict[str, Callable[..., None]] = {
    "jit_transfer_hicache_one_layer": _load_layer,
    "jit_transfer_hicache_one_layer_mla": _load_latent_layer,
    "transfer_kv_mamba_pf_lf": _load_state_layer,
    "transfer_kv_per_layer_direct_pf_lf": _load_direct,
    "jit_transfer_hicache_all_layer": _write_layers,
    "jit_transfer_hicache_all_layer_mla": _write_latent_layers,
    "jit_transfer_hicache_all_layer_staged_lf_pf": _write_staged,
    "jit_transfer_hicache_all_layer_mla_staged_lf_pf": _write_latent_staged,
    "transfer_kv_mamba_lf_pf": _write_states,
    "transfer_kv_all_layer_direct_lf_pf": _write_direct,
    "transfer_kv_direct": _copy_direct,
}
