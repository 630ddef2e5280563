"""SGLang's process groups, with no other process: on a CPU they are torch's fake ones.

A fake group has any number of ranks, of which this process is the first. Its collectives return
at once and bring nothing, which is what the first rank sees of scheduler messages anyway.
"""

import importlib
import os
import sys
from typing import Any, ClassVar, NoReturn

from slotsim.backend.sglang import source
from slotsim.scenarios.settings import Config

_STATE = "distributed.parallel_state"


class _Groups:
    """A process holds one set of groups, so engines share it for as long as their ranks agree."""

    layout: ClassVar[tuple[object, object] | None] = None
    made: ClassVar[set[str]] = set()
    is_half_made: ClassVar[bool] = False
    """A start failed while it made them, and SGLang will not make them over what is left."""


def install(device: str) -> None:
    for name in ("init_parallel_runtime", "_init_parallel_groups"):
        _once_for_a_layout(f"distributed.bootstrap:{name}")
    if device == "cpu":
        _fake_the_other_ranks()


def arrange(config: Config) -> None:
    """Call before an engine publishes its arguments, since taking groups down clears its ranks."""
    layout = (config.get("tp_size", 1), config.get("dcp_size", 1))
    if _Groups.is_half_made or _Groups.layout not in (None, layout):
        source.find(f"{_STATE}:destroy_model_parallel")()
        source.find(f"{_STATE}:destroy_distributed_environment")()
        _Groups.made.clear()
    _Groups.layout, _Groups.is_half_made = layout, False


def _once_for_a_layout(place: str) -> None:
    def around(real: source.Function, *arguments: Any, **keywords: Any) -> None:
        if place not in _Groups.made:
            try:
                real(*arguments, **keywords)
            except BaseException:
                _Groups.is_half_made = True
                raise
            _Groups.made.add(place)

    source.wrap(place, around=around, required=False)


def _fake_the_other_ranks() -> None:
    distributed: Any = importlib.import_module("torch.distributed")
    fake = importlib.import_module("torch.testing._internal.distributed.fake_pg")
    init_group, new_group = distributed.init_process_group, distributed.new_group

    def init_fake_group(*_: Any, world_size: int, rank: int, **__: Any) -> None:
        hook = sys.excepthook  # Each group would put one more rank before a traceback's lines.
        init_group("fake", store=fake.FakeStore(), world_size=world_size, rank=rank)
        sys.excepthook = hook

    distributed.init_process_group = init_fake_group
    distributed.new_group = lambda ranks=None, *_, **__: new_group(ranks, backend="fake")
    distributed.monitored_barrier = lambda *_, **__: None
    # These would wait in shared memory for the other ranks.
    os.environ.update(SGLANG_USE_MESSAGE_QUEUE_BROADCASTER="0", SGLANG_OPT_SCHEDULER_SHM_SYNC="0")
    # It compares two readings of this machine's free memory, which other programs change.
    source.replace("distributed.bootstrap:_check_tp_memory_balance", lambda **_: None)
    source.wrap(f"{_STATE}:initialize_model_parallel", around=_allow_dcp)
    source.replace("distributed.device_communicators.pynccl:NCCLLibrary", _no_nccl)


def _no_nccl(*_: object) -> NoReturn:
    """SGLang takes a missing NCCL to mean that there is no GPU, but PyPI's torch brings one."""
    raise OSError("slotsim uses no NCCL on a CPU")


def _allow_dcp(real: source.Function, *arguments: Any, **keywords: Any) -> Any:
    """SGLang refuses `dcp_size` on a CPU for want of kernels. Only that test is misled."""
    state = source.module(_STATE)
    is_cuda = state.is_cuda
    answers = iter([True] * (_Groups.layout is not None and _Groups.layout[1] != 1))
    state.is_cuda = lambda: next(answers, False)
    try:
        return real(*arguments, **keywords)
    finally:
        state.is_cuda = is_cuda
