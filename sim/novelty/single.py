"""Rule on the findings of one given scenario, for `run`, `slotsim.check` and pytest."""

import functools
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from slotsim.backend.protocol import Target
from slotsim.errors import SlotsimError
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.blame.jobs import blamed
from slotsim.sim.dispatch import run_on
from slotsim.sim.gate.base import Sides, find_sides
from slotsim.sim.hunks.guilt import with_guilty
from slotsim.sim.novelty.differential import Differential
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.project import Project
from slotsim.sim.results import Finding, Result, leading
from slotsim.sim.search.campaign import Discovery
from slotsim.sim.workers.kept import workers_for
from slotsim.sim.workers.protocol import Workers


class Ruled(Struct, frozen=True):
    result: Result
    """Its findings are the new ones, and its `inherited` those that the base has."""
    known: tuple[Finding, ...] = ()
    """The findings that a list excuses."""
    hidden: tuple[Finding, ...] = ()
    """Those of them that only a four-key entry excuses."""


class Runs:
    """Runs scenarios on one target, and rules on what they show."""

    def __init__(
        self,
        target: Target,
        project: Project,
        base: str | None,
        *,
        held: Mapping[str, Any] | None = None,
        own: bool = True,
        follow: bool = True,
    ) -> None:
        self.lists = self.oracle = Oracle(target, project, own=own)
        self.target = target
        if base is not None:
            sides = find_sides(base, target, follow=follow)
            self.target = sides.change
            change = functools.partial(workers_for, sides.change)
            old = functools.partial(_base_workers, sides)
            self.oracle = Differential(sides, change, old, project, Space(held=held or {}))

    def run(self, scenario: Scenario, *, trace: bool = False) -> Ruled:
        result = run_on(self.target, scenario, trace=trace, faults=self.oracle.faults)
        rulings = {
            each: Discovery(finding=each, scenario=scenario, result=result)
            for each in leading(result.findings)
        }
        for found in rulings.values():
            self.oracle.rule(found)
        is_new = any(found.standing == "new" for found in rulings.values())
        explained = blamed(workers_for(self.target), scenario, result) if is_new else result
        ruled: dict[str, list[Finding]] = {"new": [], "inherited": [], "known": [], "hidden": []}
        for plain, finding in zip(result.findings, explained.findings, strict=True):
            # What else broke in the failing step goes with its first finding.
            found = rulings.get(plain) or next(iter(rulings.values()))
            if plain in rulings and found.standing == "new":
                found.finding = replace(found.finding, suspects=finding.suspects)
                self.oracle.explain(found)
                finding = with_guilty(finding, found.finding.guilty)
            named = found.finding
            finding = replace(finding, why=found.why, name=named.name, about=named.about)
            ruled[found.standing].append(finding)
            ruled["hidden"] += [finding] * found.is_hidden
        new, inherited, known, hidden = map(tuple, ruled.values())
        return Ruled(replace(result, findings=new, inherited=inherited), known, hidden)


def _base_workers(sides: Sides) -> Workers:
    try:
        return workers_for(sides.base)
    except SlotsimError as error:
        raise SlotsimError(f"on the base, {sides.comparison.base.name}: {error}") from None
