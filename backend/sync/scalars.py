"""Catch the `.item()` that a torch call makes underneath, on a tensor given in place of a number.

Neither a function mode nor a dispatch mode sees a read inside a kernel, such as `masked_fill_`'s.
Every read goes through one operator, so that gets a kernel of ours for as long as the call lasts.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor


@contextlib.contextmanager
def scalar_reads() -> Iterator[list[Tensor]]:
    """Gives a list, which each tensor joins as it is read."""
    read: list[Tensor] = []

    def kernel(tensor: Tensor) -> Any:
        read.append(tensor)
        return tensor.reshape(()).tolist()

    library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    # This key is asked before any device's, and has no kernel of torch's to displace.
    library.impl("_local_scalar_dense", kernel, "BackendSelect")  # type: ignore[no-untyped-call]
    try:
        yield read
    finally:
        del library
