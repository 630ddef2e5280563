"""Ask a worker for a failing run's suspects. The finding stands whatever becomes of that."""

import functools
import math
import os
import sys
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from slotsim.backend.protocol import Engine, Target
from slotsim.backend.registry import record_of
from slotsim.errors import internal_error
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.blame.suspects import suspects_of
from slotsim.sim.blame.witnessed import waiting_line
from slotsim.sim.limits import time_limit_s
from slotsim.sim.results import Result, Suspect
from slotsim.sim.workers.forked import in_a_copy
from slotsim.sim.workers.inline import InlineWorkers
from slotsim.sim.workers.protocol import Job, Lost, Workers, once


def blamed(
    workers: Workers, scenario: Scenario, result: Result, *, thorough: bool = True
) -> Result:
    """The result with suspects. What else broke in the failing step has those of the first."""
    if not result.findings or _is_in_a_search(workers):
        return result
    first, target = result.findings[0], replace(workers.target, files=(), sources=())
    suspects: tuple[Suspect, ...] = ()
    why = ""
    if first.kind != "sync" and first.station is not None:
        # CUDA does not survive the fork that would keep experiments out of this process.
        thorough &= target.device == "cpu" or not isinstance(workers, InlineWorkers)
        thorough &= first.race is None
        suspects, why = _ask(workers, target, scenario, result, thorough=thorough)
        if why and thorough:  # An experiment may have been its end.
            suspects, why = _ask(workers, target, scenario, result, thorough=False)
    findings = (
        replace(each, suspects=waiting_line(target, each))
        if each.kind == "sync"
        else replace(each, suspects=suspects, why_no_suspects=why)
        for each in result.findings
    )
    return replace(result, findings=tuple(findings))


def _ask(
    workers: Workers, target: Target, scenario: Scenario, result: Result, *, thorough: bool
) -> tuple[tuple[Suspect, ...], str]:
    """The suspects, or why there are none. Experiments get a process that is not used again."""
    work = functools.partial(suspects_of, target, scenario, result, thorough=thorough)
    limit_s = time_limit_s(scenario)
    job = Job(work, limit_s, _nothing if thorough else None)
    if thorough and isinstance(workers, InlineWorkers):
        job = Job(functools.partial(_in_a_copy, work, limit_s), math.inf)
    try:
        value = once(workers, job)
    except (Exception, SystemExit) as error:
        if os.environ.get("SLOTSIM_DEBUG"):
            raise
        return (), str(internal_error(error))
    return ((), f"the replay {value.reason}") if isinstance(value, Lost) else (value, "")


def _in_a_copy(work: Callable[[Engine], Any], limit_s: float, engine: Engine) -> Any:
    return in_a_copy(functools.partial(work, engine), limit_s)


def _is_in_a_search(workers: Workers) -> bool:
    """Another's search, which fails many runs and reports few: `mutate`'s tests, or Hypothesis."""
    if isinstance(workers, InlineWorkers) and record_of(workers.target).patches_process:
        return True
    control = sys.modules.get("hypothesis.control")
    if control is None or not control.currently_in_test_context():
        return False
    return not control.current_build_context().is_final


def _nothing() -> None:
    """There is nothing to do before the fork."""
