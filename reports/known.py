"""The reports of `slotsim known`."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from rich.console import Group, RenderableType

from slotsim.reports.console import count, table, text
from slotsim.sim.novelty.known import KnownFault
from slotsim.sim.novelty.witnesses import State

_STYLES = {"present": "red", "fixed": "green", "unrecognised": "yellow", "unsupported": "dim"}


def show_known(faults: Sequence[KnownFault], states: Mapping[str, State]) -> RenderableType:
    if not faults:
        return text("No fault is listed for this engine. For a published release's, add --engine.")
    made = table("fault", "on this engine", "what happens")
    for fault in faults:
        state = states[fault.name]
        made.add_row(text(fault.name), text(state, _STYLES[state]), text(fault.entry.reason))
    return made


def known_json(faults: Sequence[KnownFault], states: Mapping[str, State]) -> dict[str, Any]:
    return {
        "known": [
            {
                "name": fault.name,
                "state": states[fault.name],
                "about": fault.entry.reason,
                "releases": fault.entry.releases,
            }
            for fault in faults
        ]
    }


def added_json(fault: KnownFault) -> dict[str, Any]:
    return {"added": msgspec.to_builtins(fault.entry), "events": len(fault.witness.events)}


def show_added(fault: KnownFault) -> Group:
    entry = fault.entry
    tests = ["its cure ends the finding"] * bool(entry.cure)
    tests += [f"it shows at {entry.station} in {entry.function}"] * bool(entry.function)
    tests += [f"the run has {', '.join(entry.needs)}"] * bool(entry.needs)
    tests += [f"the failing step has {', '.join(entry.during)}"] * bool(entry.during)
    advice = "A new bug under the same conditions would pass for it. --cure gives a sharper test."
    return Group(
        text(f"added {entry.name}, with a witness of {count(len(fault.witness.events), 'event')}"),
        text(f"A {entry.kind} counts as this fault if:"),
        *(text(f"  {test}") for test in tests),
        *[text(advice, "dim")] * (not entry.cure),
    )
