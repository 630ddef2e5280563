"""Runs of an edited SGLang. A worker imports them from here, as it cannot from a test."""

from unittest import mock

from editing import planted
from sglang_backend.planted import NEWEST

from slotsim.sim.blame import examine
from slotsim.sim.blame.suspects import suspects_of
from slotsim.sim.runner import execute
from slotsim.sim.timeline.replay import _record


def run_edited(changes, case, engine):
    with planted(changes):
        return execute(case, engine)


def run_with_a_broken_race_check(changes, case, engine):
    with mock.patch("slotsim.backend.operations.races.shared_ids", side_effect=IndexError("ours")):
        return run_edited(changes, case, engine)


def suspects_edited(changes, case, engine):
    """Without experiments, which take many runs."""
    with planted(changes):
        return suspects_of(NEWEST, case, examine(engine, case), engine, thorough=False)


def examine_edited(changes, case, engine):
    with planted(changes):
        return examine(engine, case)


def record_edited(changes, case, engine):
    with planted(changes):
        result = execute(case, engine, record=True)
        return result, _record(engine, scenario=case, steps=result.steps, digest=result.digest)


def probed_and_unprobed(case, engine):
    """How often a state's lock was probed, and the digests with the probe and without."""
    from slotsim.backend.sglang.census.rust_locks import RustLocks

    real = RustLocks.is_state_locked
    with mock.patch.object(RustLocks, "is_state_locked", autospec=True, side_effect=real) as spy:
        probed = execute(case, engine)
    with mock.patch.object(RustLocks, "is_state_locked", return_value=True):
        return spy.call_count, probed, execute(case, engine)
