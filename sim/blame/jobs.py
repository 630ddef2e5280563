"""Ask a worker for a failing run's suspects. The finding stands whatever becomes of that."""

import functools
import os
import sys

from msgspec.structs import replace

from slotsim.backend.registry import record_of
from slotsim.errors import internal_error
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.blame.suspects import suspects_of, waiting_line
from slotsim.sim.limits import time_limit_s
from slotsim.sim.results import Result, Suspect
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
        work = functools.partial(suspects_of, target, scenario, result, thorough=thorough)
        # Experiments change the engine's code, so they get a process that is not used again.
        job = Job(work, time_limit_s(scenario), _nothing if thorough else None)
        try:
            value = once(workers, job)
            suspects, why = (
                ((), f"the replay {value.reason}") if isinstance(value, Lost) else (value, "")
            )
        except (Exception, SystemExit) as error:
            if os.environ.get("SLOTSIM_DEBUG"):
                raise
            why = str(internal_error(error))
    findings = (
        replace(each, suspects=waiting_line(target, each))
        if each.kind == "sync"
        else replace(each, suspects=suspects, why_no_suspects=why)
        for each in result.findings
    )
    return replace(result, findings=tuple(findings))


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
