"""When two findings, or the ends of two runs, count as the same. The closest likeness is first."""

from collections.abc import Hashable, Iterable

from slotsim.invariants.accesses import Race
from slotsim.sim.results import Finding, Result, leading


def has_failure(other: Result, result: Result, finding: Finding) -> bool:
    """Whether another version's run of the same scenario broke in this way too, and no later.

    Functions and lines are not compared, since a change may rename or move them.
    """
    if finding.kind == "sync":
        return _has_wait(other, result, finding)
    theirs = next((each for each in other.findings if is_alike(each, finding)), None)
    if theirs is None or result.progress < other.progress:
        return False
    if theirs.server != finding.server:
        return False
    if finding.kind == "stall":
        return set(finding.requests) <= set(theirs.requests)
    is_elsewhere = not _is_in(theirs, finding) and other.digest != result.digest
    if theirs.requests != finding.requests or (finding.kind == "crash" and is_elsewhere):
        return False
    broken = {(each.kind, each.pool): len(each.ids) for each in other.findings}
    ours = (each for each in result.findings if each.kind != "sync")
    return all(len(each.ids) <= broken.get((each.kind, each.pool), -1) for each in ours)


def is_worse(result: Result, finding: Finding, other: Result) -> bool:
    """Whether another version broke alike in the very same step, but less badly."""
    return (
        finding.kind != "stall"
        and any(
            is_alike(each, finding) and each.requests == finding.requests for each in other.findings
        )
        and (other.steps, other.virtual_ms) == (result.steps, result.virtual_ms)
        and not has_failure(other, result, finding)
    )


def identity(finding: Finding) -> Hashable:
    """Findings are reported as one if this is equal: a listed fault's name, or else the cause."""
    if finding.race and not finding.name:
        return _gap_of(finding.race)
    return finding.name or (finding.cause, _refusing_test(finding))


def _gap_of(race: Race) -> Hashable:
    """One missing wait shows in many pools and at many stations. If one stream never waits for
    the other, that is the fault. If it does, two accesses have got past that wait."""
    sides = (race.earlier, race.later)
    if race.last_wait is None and all(side.stream for side in sides):
        return tuple(side.stream for side in sides)
    return tuple((side.by, *(each.function for each in side.frames[:1])) for side in sides)


def route_of(finding: Finding, result: Result) -> str:
    """How a run came to its failure, in what a search knows anyway. It has no ids and no names."""
    life = [(each.site, each.parties) for each in finding.life[-3:]]
    callers = [each.function for each in finding.frames[-3:]]
    broken = [(each.kind, each.pool) for each in result.findings]
    return repr((finding.server, finding.variant, result.reached_last, life, callers, broken))


def is_same(one: Finding, other: Finding) -> bool:
    return identity(one) == identity(other)


def with_cause(finding: Finding, findings: Iterable[Finding]) -> Finding | None:
    """The one with the same kind, pool, station and function, on the same version of an engine."""
    return next((each for each in findings if each.cause == finding.cause), None)


def is_alike(one: Finding, other: Finding) -> bool:
    """Whether they could be one fault, met in different scenarios or on different versions."""
    if (one.kind, one.pool) != (other.kind, other.pool):
        return False
    if one.kind == "stall":  # Its station is only where the engine happened to be at the end.
        return (one.station is None) == (other.station is None)
    if one.race and other.race and _doers(one.race) != _doers(other.race):
        return False
    return one.station == other.station and _exception(one) == _exception(other)


def is_cured(before: Result, after: Result) -> bool:
    """Whether a run got past its failure. A long scenario may then meet another fault."""
    first, then = _failure(before), _failure(after)
    if first is None or then is None:
        return first is not None
    if first.kind == "stall" or then.kind == "stall":
        return after.progress > before.progress
    is_same = is_alike(first, then) and first.requests == then.requests
    return after.steps > before.steps and not is_same


def _failure(result: Result) -> Finding | None:
    return next((each for each in leading(result.findings) if each.kind != "sync"), None)


def _is_in(other: Finding, finding: Finding) -> bool:
    """Whether the other is in this finding's function, under its new name or its old."""
    return other.function in (finding.function, finding.formerly or finding.function)


def _refusing_test(finding: Finding) -> str:
    return finding.wait.key if finding.wait else ""


def _doers(race: Race) -> Hashable:
    return tuple((side.lane, side.action) for side in (race.earlier, race.later))


def _exception(finding: Finding) -> str:
    return finding.raised.type if finding.raised else ""


def _has_wait(other: Result, result: Result, finding: Finding) -> bool:
    """Lines move, so a wait is new if its function and its station both have more that wait."""

    def counts(run: Result) -> tuple[int, int]:
        waits = [each for each in run.findings if is_alike(each, finding)]
        return len(waits), sum(_is_in(each, finding) for each in waits)

    (ours, our_own), (theirs, their_own) = counts(result), counts(other)
    return ours <= theirs or our_own <= their_own
