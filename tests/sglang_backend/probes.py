"""Experiments on the adapter, each of which runs in the worker that has SGLang loaded."""

import os
from unittest import mock

from slotsim.backend.sglang import forks, source
from slotsim.sim.blame import examine
from slotsim.sim.runner import execute


def keep_a_state_back(real, scheduler):
    """A fork's feature: a reserve of one Mamba slot, which upstream's structures do not show."""
    if not hasattr(scheduler, "reserve"):
        scheduler.reserve = scheduler.token_to_kv_pool_allocator.state_slots.alloc(1)
    return real(scheduler)


def register_reserve():
    """The fork with its holder declared, as a plugin."""
    source.wrap("managers.scheduler:Scheduler.run_event_loop", around=keep_a_state_back)
    forks.register_holder("reserve", "mamba", lambda scheduler: scheduler.reserve)


def with_undeclared_reserve(scenario, engine):
    kind = source.find("managers.scheduler:Scheduler")
    real = kind.run_event_loop
    with mock.patch.object(kind, "run_event_loop", lambda self: keep_a_state_back(real, self)):
        return examine(engine, scenario)


def with_unknown_queue(scenario, engine):
    kind = source.find("mem_cache.allocator.token:TokenToKVPoolAllocator")
    real = kind.clear

    def clear(allocator):
        real(allocator)
        allocator.quarantine_group = []

    with mock.patch.object(kind, "clear", clear):
        return examine(engine, scenario)


def with_broken_stand_in(scenario, engine):
    from slotsim.backend.sglang.model import forward

    with mock.patch.object(forward, "next_token", None):
        return examine(engine, scenario)


def with_device_copies(scenario, engine):
    """Reach the pools as on a GPU, by copies and index tensors rather than through views."""
    from slotsim.backend.sglang.model.storage import Cells

    real = Cells.__init__

    def without_view(cells, tensor):
        real(cells, tensor)
        cells._view = None

    with mock.patch.object(Cells, "__init__", without_view):
        return execute(scenario, engine)


def recorded(scenario, engine):
    return execute(scenario, engine, record=True)


def logged(path, work, engine):
    with mock.patch.dict(os.environ, SLOTSIM_ENGINE_LOG=str(path)):
        return work(engine)
