"""Run one scenario on a target: in this process if that is safe, and otherwise in a worker."""

import atexit
import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from slotsim.backend import registry, targets
from slotsim.backend.code import code_of
from slotsim.backend.loading import load, needs_own_process
from slotsim.backend.protocol import Engine, Info, Target
from slotsim.backend.settings import check_config
from slotsim.errors import SlotsimError, internal_error
from slotsim.scenarios.events import Injection, Submit
from slotsim.scenarios.prompts import prompt_length
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.blame import examine
from slotsim.sim.novelty.known import KnownFault
from slotsim.sim.novelty.witnesses import with_names
from slotsim.sim.results import Finding, Result
from slotsim.sim.workers.inline import InlineWorkers
from slotsim.sim.workers.local import LocalWorkers
from slotsim.sim.workers.protocol import Job, Lost, Workers, call

Value = TypeVar("Value")

KEPT_HOSTS = 3
"""How many imported engines stay ready for the next call. Each can take 500 MB."""

_hosts: dict[Target, LocalWorkers] = {}
_adopted: dict[Target, Engine] = {}


def adopt(target: Target, engine: Engine) -> None:
    """Use the engine that this process has loaded. A host of its own would lack the mutant."""
    _adopted[target] = engine


def run_on(
    target: Target, scenario: Scenario, *, trace: bool = False, faults: Sequence[KnownFault] = ()
) -> Result:
    """A finding that is one of `faults` carries its name."""
    check_config(registry.record_of(target), scenario.config)  # Before any fetch or import.
    work = functools.partial(_run, scenario, trace, faults)
    return result_of(perform(target, work, time_limit_s(scenario)), target, scenario)


def run_with(workers: Workers, scenario: Scenario, faults: Sequence[KnownFault] = ()) -> Result:
    job = Job(functools.partial(_run, scenario, False, faults), time_limit_s(scenario))
    return result_of(call_twice(workers, job), workers.target, scenario)


def _run(scenario: Scenario, trace: bool, faults: Sequence[KnownFault], engine: Engine) -> Result:
    return with_names(examine(engine, scenario, trace=trace), scenario, faults, engine)


def perform(target: Target, work: Callable[[Engine], Value], timeout_s: float) -> Value | Lost:
    """Call `work` with the target's engine. For one in another process it must pickle."""
    try:
        return call_twice(workers_for(target), Job(work, timeout_s))
    except KeyboardInterrupt:
        close_kept_workers()
        raise
    except SlotsimError:
        raise
    except (Exception, SystemExit) as error:  # A backend's sys.exit(0) must not be ours.
        raise internal_error(error) from error


def workers_for(target: Target) -> Workers:
    """This process, unless the engine patches its own or is another version of one that is here."""
    if not needs_own_process(target):
        return InlineWorkers(target, load(target))
    engine = None if target.files else _adopted_engine(target)
    return kept_workers(target) if engine is None else InlineWorkers(target, engine)


def _adopted_engine(target: Target) -> Engine | None:
    for loaded, engine in _adopted.items():
        if loaded.backend == target.backend and code_of(loaded).root == code_of(target).root:
            # A test that names no plugin or check takes those of the command.
            is_loaded = set(target.plugins) <= set(loaded.plugins)
            if (
                is_loaded
                and target.device == loaded.device
                and target.check in (None, loaded.check)
            ):
                return engine
            raise SlotsimError(
                "this test asks for a device, a check or a plugin that the engine under mutation "
                "lacks. Give slotsim mutate the same --device, --check and --plugin."
            )
    return None


def call_twice(workers: Workers, job: Job[Value]) -> Value | Lost:
    """One death may be the machine's doing, so only a second is held against the engine."""
    value = call(workers, job)
    return call(workers, job) if isinstance(value, Lost) and value.reason == "died" else value


def kept_workers(target: Target) -> LocalWorkers:
    """A worker for this target that outlives the call, so that the import is paid for once."""
    workers = _hosts.pop(target, None) or LocalWorkers(target)
    _hosts[target] = workers
    while len(_hosts) > KEPT_HOSTS:
        _hosts.pop(next(iter(_hosts))).close()
    return workers


@atexit.register
def close_kept_workers() -> None:
    while _hosts:
        _hosts.popitem()[1].close()


os.register_at_fork(after_in_child=_hosts.clear)


def time_limit_s(scenario: Scenario) -> float:
    """Wall time after which an engine counts as hung: many times what a slow machine needs."""
    if limit := os.environ.get("SLOTSIM_HANG_SECONDS"):
        with contextlib.suppress(ValueError):
            if float(limit) > 0:
                return float(limit)
        raise SlotsimError(f"SLOTSIM_HANG_SECONDS must be a number above 0, not {limit!r}.")
    submits = [event for event in scenario.events if isinstance(event, Submit)]
    chunk_tokens = int(scenario.config.get("chunked_prefill_size", 2048))
    turns = sum(getattr(event, "rounds", None) or 1 for event in scenario.events)
    turns += sum(submit.generate + 1 for submit in submits)
    if chunk_tokens > 0:
        turns += sum(prompt_length(submit.prompt) // chunk_tokens for submit in submits)
    return 30 + turns * (0.05 + int(scenario.config.get("max_total_tokens", 0)) / 1e6)


def result_of(value: Result | Lost, target: Target, scenario: Scenario) -> Result:
    """A lost process as a finding, unless it was lost in our own code."""
    if isinstance(value, Result):
        return value
    record = registry.record_of(target)
    engine = f"{record.package or 'backend/builtin'}/"
    adapter = f"backend/{record.name}/"
    files = [each.file for each in value.frames if each.file.startswith((adapter, engine))]
    frames = tuple(frame for frame in value.frames if frame.file.startswith(engine))
    if value.reason == "died" and files and files[-1].startswith(adapter):
        raise SlotsimError(f"a worker died in slotsim's own code, at {value.frames[-1]}.")
    finding = Finding(
        kind="stall" if value.reason == "hung" else "crash",
        message=f"the engine's process {value.reason}",
        site=str(frames[-1]) if frames else None,
        # A hang is caught at any line of its loop, so the function is no part of its cause.
        function=frames[-1].function if frames and value.reason == "died" else None,
        frames=frames,
        # Its steps are lost, so any injection in the scenario may have come first.
        injected=any(isinstance(event, Injection) for event in scenario.events),
    )
    info = _info_without_engine(target, scenario)
    return Result(findings=(finding,), steps=0, seconds=0.0, digest="", info=info)


def _info_without_engine(target: Target, scenario: Scenario) -> Info:
    complete = registry.record_of(target).geometry.complete
    return Info(
        backend=target.backend,
        engine=targets.title_of(target),
        tree_core=scenario.sim.tree_core,
        device=target.device,
        config=scenario.config
        if ":" in target.backend
        else complete(scenario.sim, scenario.config),
    )
