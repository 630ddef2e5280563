"""Stand-ins for what the bands ask of a GPU."""

import torch

from slotsim.backend.sglang import page_kernels, source
from slotsim.backend.sglang.device.touches import see_reads_in

EARLIER = ("mem_cache.allocator.unified_sub_pool", "mem_cache.multi_ended_allocator")
"""The modules of the bands, up to 0.5.23."""


def install() -> None:
    page_kernels.put_into("mem_cache.kv.alloc.chain")
    see_reads_in("mem_cache.kv.alloc.band:Band._move_pages")
    for module in filter(source.module, EARLIER):
        page_kernels.put_into(module)
        for method in ("_commit_move_batch", "_move_pages_and_rebind"):
            see_reads_in(f"{module}:MultiEndedAllocator.{method}")
        source.replace("mem_cache.unified_memory_pool:zero_pages", _zero_pages)


def _zero_pages(buffer: torch.Tensor, pages: torch.Tensor, _: int, page_bytes: int) -> None:
    buffer.unfold(0, page_bytes, page_bytes)[pages] = 0
