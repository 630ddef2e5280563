"""Stand-ins for the two Triton kernels that cut new slot ids out of free pages.

Both continue a request's last page, and then take free pages in order, request by request.
Their caller removes those pages from the free list, and it alone checks that there were enough.
"""

import numpy as np
import torch

from slotsim.backend.sglang import source
from slotsim.backend.sglang.model.storage import on_host


def put_into(module: str) -> None:
    """Replace the kernels in a module that imports them by name, if this release has it."""
    source.replace(f"{module}:alloc_extend_kernel", _Kernel(_extend))
    source.replace(f"{module}:alloc_decode_kernel", _Kernel(_decode))


class _Kernel:
    """Triton's launch is `kernel[grid](...)`."""

    def __init__(self, function: source.Function) -> None:
        self._function = function

    def __getitem__(self, _grid: object) -> source.Function:
        return self._function


def _extend(
    starts: torch.Tensor,
    ends: torch.Tensor,
    last_ids: torch.Tensor,
    free_pages: torch.Tensor,
    out: torch.Tensor,
    *sizes: int,
) -> None:
    """The page size is the last of the sizes. Older releases pass a block size before it."""
    page_size, free, taken, pieces = sizes[-1], on_host(free_pages), 0, []
    for start, end, last_id in zip(starts.tolist(), ends.tolist(), last_ids.tolist(), strict=True):
        continued = min(end - start, -start % page_size)
        fresh = np.arange(end - start - continued)
        # Past the list's end a kernel reads whatever is there. Here that is the dummy page.
        pages = np.zeros(-(-len(fresh) // page_size), np.int64)
        available = free[taken : taken + len(pages)]
        pages[: len(available)] = available
        taken += len(pages)
        pieces.append(last_id + 1 + np.arange(continued))
        pieces.append(pages[fresh // page_size] * page_size + fresh % page_size)
    if pieces:
        slot_ids = torch.from_numpy(np.concatenate(pieces))
        out[: len(slot_ids)] = slot_ids


def _decode(
    ends: torch.Tensor,
    last_ids: torch.Tensor,
    free_pages: torch.Tensor,
    out: torch.Tensor,
    *sizes: int,
) -> None:
    _extend(ends - 1, ends, last_ids, free_pages, out, *sizes)
