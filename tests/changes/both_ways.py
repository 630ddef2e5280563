"""Run a scenario as if its engine were crowded and large, and again with plain whole checks."""

import contextlib
import functools
from collections import Counter
from unittest import mock

from editing import planted
from msgspec.structs import replace

from slotsim.invariants import checker
from slotsim.invariants.holds import Scope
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


def write_in_place(target, backend):
    """To SGLang's oldest node, which no request has touched for many steps, or its free list."""
    from slotsim.backend.sglang.census.holders import FULL

    reader = backend._stepper.reader
    core, kv = reader.tree.cache.tree_core, reader.pools["kv"]
    node_id, key = min(node.id for node in reader.tree.nodes()), reader.tree.components[FULL]
    if reader.tree.core == "rust":
        slots = core.get_component_device_value(node_id, key).numpy()
    else:
        node = core.node_by_id(node_id)
        slots = node.component_data[key].value.numpy()
    match target:
        case "slots":
            slots[0] = slots[-1]
        case "lock":
            node.component_data[key].lock_ref += 1
        case "tokens":
            node.key.token_ids[0] += 1
        case "hash":
            kv._contents.keys.write(slots[:1], [7])
        case "free list":
            kv.allocator.free_pages.numpy()[-1] = kv.allocator.free_pages[-2]


def with_writes_in_place(scenario, step_number, targets, engine):
    writes = (functools.partial(write_in_place, target) for target in targets)
    return [tampered(scenario, engine, step_number, write)[0].findings[:1] for write in writes]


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


def spoil_a_cached_block(backend):
    from slotsim.backend.vllm.census.blocks import cached, free_ids

    pool = backend._reader.block_pool
    blocks = {block for _, block in cached(pool)}.intersection(free_ids(pool))
    backend._runner.model.memory.write(min(blocks), 0, 0, [12345])


def with_a_write_at_a_second_round(scenario, engine):
    """To vLLM, at the last step whose part had to be asked for twice. Gives that step too."""
    real, steps, asked_twice = checker.Checker.check_part, [], []

    def check_part(*arguments):
        if isinstance(verdict := real(*arguments), Scope):
            asked_twice.append(len(steps) + 1)
        return verdict

    with as_if_crowded():
        with mock.patch.object(checker.Checker, "check_part", check_part):
            assert not execute(scenario, engine, observers=[steps.append], in_part=True).findings
        return asked_twice[-1], *tampered(scenario, engine, asked_twice[-1], spoil_a_cached_block)


def with_lists_on_the_device(fault, scenario, engine):
    from sglang_backend.planted import FAULTS, edited

    with edited(*FAULTS[fault]) if fault else contextlib.nullcontext():
        on_host = outcome(execute(scenario, engine))
        with mock.patch("slotsim.backend.device_ids.is_left_in_place", return_value=True):
            return outcome(execute(scenario, engine)), on_host
