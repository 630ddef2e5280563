"""What the tests of models, ranks and pages run in the worker that has SGLang loaded."""

import random
from unittest import mock

from editing import planted
from sglang_backend.planted import edited as edited_in_place

from slotsim.backend.edits import Edit
from slotsim.sim.runner import execute


def edited(changes, case, engine):
    with planted([Edit(**change) for change in changes]):
        return execute(case, engine)


def pool_sizes(case, engine):
    """In ids, so a pool of pages counts its pages."""
    sizes = {}

    def see(moment):
        for pool in moment.census.pools if moment.census else ():
            sizes[pool.name] = pool.size

    execute(case, engine, observers=[see])
    return sizes


def page_kernels_beside_sglangs(engine):
    """For random batches, the ids from our stand-in and from SGLang's own twin of its kernel."""
    import torch
    from sglang.srt.mem_cache.allocator import paged

    dice, pairs = random.Random(0), []
    for _ in range(200):
        page_size, count = dice.choice((2, 4, 16)), dice.randint(1, 4)
        starts = torch.tensor([dice.randint(0, 40) for _ in range(count)])
        ends = starts + torch.tensor([dice.choice((1, dice.randint(1, 40))) for _ in range(count)])
        last_ids = (500 + torch.arange(count)) * page_size + (starts - 1) % page_size
        free = torch.tensor(dice.sample(range(1, 400), 100))
        ours, theirs = torch.zeros(2, int((ends - starts).sum()), dtype=torch.int64)
        paged.alloc_extend_kernel[(count,)](starts, ends, last_ids, free, ours, 4, page_size)
        paged.alloc_extend_naive(starts, ends, last_ids, free, theirs, page_size, "cpu")
        pairs.append((ours.tolist(), theirs.tolist()))
    return pairs


def inkling_tracking_beside_sglangs(engine):
    """How many new tokens a checkpoint covers, by our layer and by SGLang's twin of its kernel."""
    from types import SimpleNamespace

    import numpy as np
    import torch
    from sglang.kernels.ops.mamba.sconv_tracking import exact_track_seqlen, track_window_ends

    from slotsim.backend.sglang.features.convolution.layer import ConvolutionLayer

    layer, run, pairs = object.__new__(ConvolutionLayer), np.arange(1, 601), []
    for page_size in (1, 64, 128):
        layer.runner = SimpleNamespace(page_size=page_size)
        for start in (0, 64, 70):
            for length in (200, 256, 257, 262, 390, exact_track_seqlen(256)):
                theirs = track_window_ends(
                    track_seqlens=torch.tensor(length),
                    prefix_lens=torch.tensor(start),
                    chunk_size=max(64, page_size),
                )
                batch = SimpleNamespace(
                    mamba_track_mask=torch.tensor([True]),
                    mamba_track_seqlens=torch.tensor([length]),
                    extend_prefix_lens=torch.tensor([start]),
                )
                pairs.append((layer.tracked(batch, [run])[0][0], int(theirs)))
    return pairs


def with_nccl_installed(cases, engine):
    """As with PyPI's torch on a machine with no GPU. Each case makes its groups anew."""
    from sglang.srt.distributed.device_communicators.pynccl_wrapper import NCCLLibrary, ncclUniqueId

    with mock.patch.multiple(
        NCCLLibrary,
        __init__=lambda *_: None,
        ncclGetRawVersion=lambda _: 23007,
        ncclGetUniqueId=lambda _: ncclUniqueId(),
    ):
        return [execute(case, engine).findings for case in cases]


def with_torch_failing(case, engine):
    """Torch's own error comes while the groups are half made."""
    place = "distributed.parallel_state:GroupCoordinator.__init__"
    with edited_in_place(place, r"self\.ca_comm: Optional\[Any\] = None", "torch.device('?')"):
        return execute(case, engine)
