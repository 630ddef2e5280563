"""Decide whether an undoing has cured a finding, or has only broken or avoided something."""

from collections.abc import Callable, Sequence

from slotsim.scenarios.scenario import Scenario
from slotsim.sim.hunks.search import Outcome
from slotsim.sim.novelty import likeness
from slotsim.sim.results import Finding, Result, leading

OnBase = Callable[[Scenario], Result | None]
"""The base's run, or None if it cannot run that scenario."""


def outcome_of(
    undone: Result | str, finding: Finding, failing: Result, on_base: Result | None
) -> Outcome:
    """A cure leaves the run no worse than the base's, and still gets to where it had failed."""
    if isinstance(undone, str):
        return Outcome(False, undone)
    is_sync = finding.kind == "sync"
    for each in leading(undone.findings):
        if is_sync:  # Its run may have failed besides, and may have other waits.
            counts = each.cause == finding.cause or not _has(failing, undone, each)
        else:
            counts = each.kind != "sync"
        if counts and not _has(on_base, undone, each):
            is_new = each.kind == "crash" and each.message != finding.message
            return Outcome(False, each.message if is_new else "")
    if on_base is None:
        return Outcome(undone.rejected.keys() <= failing.rejected.keys())
    situations = on_base.reached.keys() & failing.reached_last
    rejected = on_base.rejected.keys() | failing.rejected.keys()
    return Outcome(situations <= undone.reached.keys() and undone.rejected.keys() <= rejected)


def still_failing(
    scenarios: Sequence[Scenario],
    run: Callable[[Scenario], Result | str],
    on_base: OnBase,
    finding: Finding,
) -> tuple[Scenario, Result] | None:
    """One that shows the fault in spite of the undoing, which has then only moved its timing."""
    for scenario in scenarios:
        result = run(scenario)
        if isinstance(result, Result) and _shows(result, finding):
            theirs = on_base(scenario)
            if theirs is not None and not _shows(theirs, finding):
                return scenario, result
    return None


def _has(other: Result | None, result: Result, finding: Finding) -> bool:
    return other is not None and likeness.has_failure(other, result, finding)


def _shows(result: Result, finding: Finding) -> bool:
    return any(likeness.is_alike(each, finding) for each in leading(result.findings))
