"""Run a scenario as if its engine were crowded and large, and again with plain whole checks."""

import contextlib
from collections import Counter
from unittest import mock

from editing import planted
from msgspec.structs import replace

from slotsim.invariants import checker
from slotsim.invariants.step import Step
from slotsim.sim import readings
from slotsim.sim.runner import execute


@contextlib.contextmanager
def as_if_crowded():
    """No whole reading is ever due, so only a doubt or the end of the run brings one."""
    with mock.patch.multiple(readings, CROWD=0, SMALL_POOL_SIZE=0, READ_PER_STEP=1e-9):
        yield


def outcome(result):
    return result.findings, result.risks, result.steps, result.digest, result.outputs


def both_ways(scenario, engine):
    """Each way's outcome, and how the first way read its steps before any replay."""
    counts = Counter()

    def see(moment):
        counts["part" if moment.census and moment.census.part else "whole"] += 1

    with as_if_crowded():
        with mock.patch.object(checker, "LARGE_POOL_SIZE", 0):
            in_part = execute(scenario, engine, observers=[see], in_part=True)
        with mock.patch.object(checker, "LARGE_POOL_SIZE", 2**62):
            in_full = execute(scenario, engine, in_part=False)
    return outcome(in_part), outcome(in_full), counts


def each_both_ways(scenarios, engine):
    return [both_ways(scenario, engine) for scenario in scenarios]


def with_sglang_fault(fault, scenario, engine):
    from sglang_backend.planted import FAULTS, edited

    with edited(*FAULTS[fault]):
        return both_ways(scenario, engine)


def with_edit(edit, scenario, engine):
    with planted([edit]):
        return both_ways(scenario, engine)


def tampered(scenario, engine, step_number, tamper):
    """`tamper` gets the backend just after that step. Gives the result, and the step at which each
    run stopped: the first, and then any replay."""
    counts = []

    def build(scenario, *, record):
        backend = engine.build(scenario, record=record)
        real = backend.step
        counts.append(0)

        def step(now_ms):
            signal = real(now_ms)
            if isinstance(signal, Step):
                counts[-1] += 1
                if counts[-1] == step_number:
                    tamper(backend)
            return signal

        backend.step = step
        return backend

    return execute(scenario, replace(engine, build=build)), counts


def overwrite_first_row(backend):
    """In SGLang's token table, where the first session has long been at rest."""
    stepper = backend._stepper
    row = next(each.row for each in stepper.holders() if each.name == "s0")
    table = stepper.scheduler.req_to_token_pool.req_to_token.numpy()
    table[row, 32] = table[row, 0]


def with_row_overwritten(scenario, step_number, engine):
    with as_if_crowded():
        return tampered(scenario, engine, step_number, overwrite_first_row)


def with_leaves_forgotten(scenario, engine):
    """Only SGLang's check reads this set. It is emptied at the last donation."""

    def forget(backend):
        backend._stepper.reader.tree.cache.tree_core.evictable_device_leaves.clear()

    with as_if_crowded():
        steps = execute(scenario, engine).steps
        return tampered(scenario, engine, steps - 2, forget)


def with_last_check_failing(cause, scenario, engine):
    """Only the check that was put off fails, so the replay is clean. `cause` is "engine", or an
    error that our own code raises."""
    from slotsim.backend.sglang.features.checks.feature import OwnChecks

    real = OwnChecks.amend

    def amend(self, census):
        if cause is None or not self._is_put_off or census.part or self.stepper.requests:
            return real(self, census)
        if cause == "engine":
            self.stepper.reader.tree.cache.tree_core.evictable_device_leaves.clear()
        else:
            self._check_tree = mock.Mock(side_effect=cause)
        return real(self, census)

    with as_if_crowded(), mock.patch.object(OwnChecks, "amend", amend):
        return execute(scenario, engine)


def with_lists_on_the_device(fault, scenario, engine):
    from sglang_backend.planted import FAULTS, edited

    with edited(*FAULTS[fault]) if fault else contextlib.nullcontext():
        on_host = outcome(execute(scenario, engine))
        with mock.patch("slotsim.backend.device_ids.is_left_in_place", return_value=True):
            return outcome(execute(scenario, engine)), on_host
