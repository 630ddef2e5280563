"""Tell a listed fault from its look-alikes. This runs where the engine is loaded.

A finding is a listed fault only if that fault's witness still fails on this engine, and the
finding passes the same test as the witness: it has what the fault needs, and the cure ends it.
With a base, it is enough that the witness fails there.
"""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from slotsim.backend import edits
from slotsim.backend.protocol import Engine
from slotsim.errors import ScenarioError
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.traits import traits_of, without
from slotsim.sim.novelty import likeness
from slotsim.sim.novelty.former import followed, with_former_names
from slotsim.sim.novelty.known import KnownFault
from slotsim.sim.results import Finding, Result, leading
from slotsim.sim.runner import NO_CALL, execute
from slotsim.sim.unlogged import unlogged

State = Literal["present", "fixed", "unrecognised", "unsupported"]
"""An `unrecognised` fault's witness fails, but not as its entry says or in spite of its cure."""

_FEW_CURES = 4
"""More have dozens of pairs, which are tried only if all the cures together end the finding."""

_states: dict[tuple[int, str], tuple[Engine, State]] = {}


def survey(faults: Sequence[KnownFault], engine: Engine) -> dict[str, State]:
    return {fault.name: _state_of(fault, engine) for fault in faults}


def with_names(
    result: Result, scenario: Scenario, faults: Sequence[KnownFault], engine: Engine
) -> Result:
    """The result, in which each finding that is a listed fault says so."""
    result = with_former_names(result, engine.renamed)
    # A fault that has come back after its fix is new.
    faults = [fault for fault in faults if fault.is_expected_on(result.info)]
    named = {
        each: _fault_of(each, result, scenario, faults, engine) for each in leading(result.findings)
    }
    if not any(named.values()):
        return result
    findings = []
    for finding in result.findings:
        # What else broke in the failing step goes with its first finding.
        fault = named.get(finding, named[leading(result.findings)[0]])
        findings.append(
            replace(finding, name=fault.name, about=fault.entry.reason) if fault else finding
        )
    return replace(result, findings=tuple(findings))


def first_that_fits(
    faults: Sequence[KnownFault],
    finding: Finding,
    result: Result,
    scenario: Scenario,
    engine: Engine,
) -> KnownFault | None:
    """The first whose test the finding passes alone."""
    likely = _likely(faults, finding, result, scenario, engine)
    return next((f for f in likely if _passes_test([f], finding, result, scenario, engine)), None)


def _fault_of(
    finding: Finding,
    result: Result,
    scenario: Scenario,
    faults: Sequence[KnownFault],
    engine: Engine,
) -> KnownFault | None:
    likely = _likely(faults, finding, result, scenario, engine)

    def passes(together: Sequence[KnownFault]) -> bool:
        return _passes_test(together, finding, result, scenario, engine)

    if alone := first_that_fits(likely, finding, result, scenario, engine):
        return alone
    # Several faults can block one request, and then no cure is enough alone.
    curable = [fault for fault in likely if fault.entry.cure]
    all_pass = len(curable) > 2 and passes(curable)
    pairs = itertools.combinations(curable if all_pass or len(curable) <= _FEW_CURES else (), 2)
    if pair := next(filter(passes, pairs), None):
        return pair[0]

    def first_needed(others: Sequence[KnownFault] = ()) -> KnownFault:
        needed = (
            one for one in curable if not passes([*(f for f in curable if f != one), *others])
        )
        return next(needed, curable[0])

    if all_pass:
        return first_needed()
    # A cure can turn the run towards a fault of another kind, which ends it too soon to tell.
    for tried in [[fault] for fault in curable] + [curable] * (len(curable) > 1):
        cured = _with_cures(tried, scenario, engine)
        if cured is None or not cured.findings:
            continue
        if (cured.digest, cured.findings[0].cause) != (result.digest, finding.cause):
            met = _likely(faults, cured.findings[0], cured, scenario, engine)
            others = [other for other in met if other.entry.cure and other not in curable]
            together = [[*tried, *others]] + [[*curable, *others]] * (tried != curable)
            if others and any(map(passes, together)) and not passes(others):
                return tried[0] if len(tried) == 1 else first_needed(others)
    return None


def _likely(
    faults: Sequence[KnownFault],
    finding: Finding,
    result: Result,
    scenario: Scenario,
    engine: Engine,
) -> list[KnownFault]:
    return [
        fault
        for fault in faults
        if _has_needs(fault, finding, result, traits_of(scenario, engine.geometry))
        and (fault.is_vouched_for or _state_of(fault, engine) == "present")
    ]


def _state_of(fault: KnownFault, engine: Engine) -> State:
    key = (id(engine), repr(fault))  # The engine is kept, so that its id is not used again.
    if key not in _states:
        _states[key] = engine, _try_witness(fault, engine)
    return _states[key][1]


def _try_witness(fault: KnownFault, engine: Engine) -> State:
    try:
        with unlogged():
            result = with_former_names(execute(fault.witness, engine), engine.renamed)
    except ScenarioError:
        return "unsupported"
    is_about_syncs = fault.entry.kind in ("sync", ("sync",))
    shown = [each for each in leading(result.findings) if (each.kind == "sync") == is_about_syncs]
    if not shown:
        # It may never have got that far. But a fix may well do without the call that was to fail.
        is_cut_short = any(not each.endswith(NO_CALL) for each in result.skipped)
        return "unsupported" if is_cut_short else "fixed"
    is_recognised = any(
        _has_needs(fault, finding, result, traits_of(fault.witness, engine.geometry))
        and _passes_test([fault], finding, result, fault.witness, engine)
        for finding in shown
    )
    return "present" if is_recognised else "unrecognised"


def _has_needs(fault: KnownFault, finding: Finding, result: Result, traits: frozenset[str]) -> bool:
    entry, has = fault.entry, traits | result.reached.keys()
    return (
        entry.covers(finding)
        and all(has.intersection(need.split(" or ")) for need in entry.needs)
        and all(set(result.reached_last).intersection(need.split(" or ")) for need in entry.during)
    )


def _passes_test(
    faults: Sequence[KnownFault],
    finding: Finding,
    result: Result,
    scenario: Scenario,
    engine: Engine,
) -> bool:
    """With a cure, that ends the finding. With none, so does taking away any needed setting."""
    if any(fault.entry.cure for fault in faults):
        cured = _with_cures(faults, scenario, engine)
        if cured is not None and finding.kind == "sync":
            return likeness.with_cause(finding, cured.findings) is None
        return cured is not None and likeness.is_cured(result, cured)
    settings = [
        need for need in faults[0].entry.needs if need in traits_of(scenario, engine.geometry)
    ]
    plainer = (
        _attempt(without(scenario, key, engine.geometry), engine)
        for key in settings
        if "=" not in key
    )
    return not any(each and likeness.has_failure(each, result, finding) for each in plainer)


def _with_cures(faults: Sequence[KnownFault], scenario: Scenario, engine: Engine) -> Result | None:
    cure = followed([edit for fault in faults for edit in fault.entry.cure], engine.renamed)
    swaps = edits.swaps_for(cure)
    with edits.swapped(swaps):
        result = _attempt(scenario, engine)
    # An engine imports some modules only when a scenario needs them, so the cure may fit only now.
    if len(edits.swaps_for(cure)) > len(swaps):
        return _with_cures(faults, scenario, engine)
    return result if swaps else None


def _attempt(scenario: Scenario, engine: Engine) -> Result | None:
    """A test that cannot be run shows nothing, and is no error in the run that it is about."""
    with contextlib.suppress(Exception), unlogged():
        return execute(scenario, engine)
    return None
