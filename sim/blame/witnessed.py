"""The suspects of a sync and of a race. Each was seen at its very lines, so no replay is needed."""

import linecache

from slotsim.backend.code import code_of
from slotsim.backend.protocol import Target
from slotsim.invariants.accesses import Race
from slotsim.sim.blame.source import excerpt
from slotsim.sim.results import Excerpt, Finding, Suspect


def waiting_line(target: Target, sync: Finding) -> tuple[Suspect, ...]:
    if not (sync.site and sync.function):
        return ()
    why, source = "the host waits for the device here", _source_at(target, sync.site)
    return (
        Suspect(site=sync.site, function=sync.function, why=why, responsible=True, source=source),
    )


def racing_lines(target: Target, race: Race) -> tuple[Suspect, ...]:
    """The fault is a wait that never ran, so no line is called responsible."""
    earlier, later = race.earlier, race.later
    places = (
        (next(iter(later.frames), None), f"nothing orders this {later.action} behind {earlier.by}"),
        (race.last_wait, f"this wait does not cover the earlier {earlier.action}"),
        (next(iter(earlier.frames), None), f"the earlier {earlier.action} starts here"),
    )
    return tuple(
        Suspect(site=str(at), function=at.function, why=why, source=_source_at(target, str(at)))
        for at, why in places
        if at is not None
    )


def _source_at(target: Target, site: str) -> Excerpt | None:
    file, _, line = site.rpartition(":")
    return excerpt("".join(linecache.getlines(str(code_of(target).root / file))), int(line))
