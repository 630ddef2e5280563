"""What a lost process is held against: the engine, slotsim, or nobody."""

import os
import signal
from multiprocessing.connection import wait

import pytest

import slotsim
from slotsim.backend.protocol import Target
from slotsim.invariants.step import Site
from slotsim.sim.limits import time_limit_s
from slotsim.sim.lost import result_of
from slotsim.sim.workers.local import LocalWorkers
from slotsim.sim.workers.protocol import Job, Lost, call, in_order

ENGINE = Site("sglang/srt/managers/scheduler.py", 1, "run_batch")
ADAPTER = Site("backend/sglang/model/forward.py", 2, "forward")
LIBRARY = Site("module.py", 3, "call")
SGLANG = Target(backend="sglang")


def test_workers_that_were_killed_while_idle_are_not_held_against_the_next_job():
    job = Job(callable, 60)
    with LocalWorkers(Target(), 3) as workers:
        assert list(in_order(workers, [job] * 3)) == [False] * 3
        assert len(workers._idle) == 3
        for worker in workers._idle:
            os.kill(worker.pid, signal.SIGKILL)
            wait([worker.connection], 60)
        assert call(workers, job) is False


def test_a_death_is_the_engines_only_if_its_frame_is_inside_ours():
    scenario = slotsim.load("refusal-leak")
    (finding,) = result_of(Lost("died", (ADAPTER, ENGINE, LIBRARY)), SGLANG, scenario).findings
    assert (finding.kind, finding.frames) == ("crash", (ENGINE,))
    with pytest.raises(slotsim.SlotsimError, match="in slotsim's own code"):
        result_of(Lost("died", (ENGINE, ADAPTER, LIBRARY)), SGLANG, scenario)


@pytest.mark.parametrize(("events", "injected"), [("", False), ('{ do = "retract" }', True)])
def test_a_lost_run_says_whether_it_had_an_injection(events, injected):
    (finding,) = result_of(Lost("hung"), Target(), slotsim.loads(f"events = [{events}]")).findings
    assert finding.injected == injected


def test_a_lost_run_is_saved_with_its_whole_effective_configuration():
    scenario = slotsim.load("refusal-leak")
    lost = result_of(Lost("hung"), Target(), scenario)
    assert lost.info.config == slotsim.run(scenario).info.config != scenario.config


@pytest.mark.parametrize("limit", ["0", "-1", "nan", "soon"])
def test_a_limit_under_which_every_run_would_hang_is_refused(monkeypatch, limit):
    monkeypatch.setenv("SLOTSIM_HANG_SECONDS", limit)
    with pytest.raises(slotsim.SlotsimError, match="above 0"):
        time_limit_s(slotsim.load("refusal-leak"))
