"""Stand-ins for what the bands ask of a GPU."""

import torch

from slotsim.backend.sglang import page_kernels, source

EARLIER = ("mem_cache.allocator.unified_sub_pool", "mem_cache.multi_ended_allocator")
"""The modules of the bands, up to 0.5.23."""


def install() -> None:
    page_kernels.put_into("mem_cache.kv.alloc.chain")
    for module in filter(source.module, EARLIER):
        page_kernels.put_into(module)
        source.replace("mem_cache.unified_memory_pool:zero_pages", _zero_pages)
        # Compaction makes the stream wait for the forward in flight, which here has ended.
        torch.cuda.current_stream = torch.cpu.current_stream  # type: ignore[assignment]


def _zero_pages(buffer: torch.Tensor, pages: torch.Tensor, _: int, page_bytes: int) -> None:
    buffer.unfold(0, page_bytes, page_bytes)[pages] = 0
