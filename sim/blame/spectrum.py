"""Compare the lines that a failing run ran with those of its neighbours, which mostly pass."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.simpler import PASSES
from slotsim.scenarios.writer import dumps
from slotsim.sim.blame.clues import Clue
from slotsim.sim.blame.experiments import Lab
from slotsim.sim.blame.facts import brief
from slotsim.sim.blame.lines import Line, Lines, lines_of
from slotsim.sim.blame.scene import Scene
from slotsim.sim.blame.trace import Act
from slotsim.sim.novelty.likeness import is_alike

MOST_NEIGHBOURS, MOST_STEPS = 10, 200
RUN_ON_STEPS = 80


class Spectrum:
    def __init__(self) -> None:
        self.passing_count = self._failing_count = 0
        self._passing, self._failing = Counter[Line](), Counter[Line]()

    def add(self, lines: Lines, *, fails: bool) -> None:
        (self._failing if fails else self._passing).update(lines.all)
        self._failing_count += fails
        self.passing_count += not fails

    def passing_runs(self, act: Act) -> int:
        return max(self._passing[line] for line in lines_of(act))

    def score(self, act: Act) -> float:
        """Ochiai's coefficient, from 0 to 1, with the run under study among those that fail."""
        failing = 1 + max(self._failing[line] for line in lines_of(act))
        return failing / math.sqrt((1 + self._failing_count) * (failing + self.passing_runs(act)))


def spectrum_of(scene: Scene, lab: Lab) -> Spectrum:
    spectrum, space = Spectrum(), Space(geometry=lab.engine.geometry, keys=lab.engine.features.keys)
    for scenario in itertools.islice(_nearby(lab.scenario, space), MOST_NEIGHBOURS):
        if lab.is_spent or lab.steps + lab.result.steps > MOST_STEPS:
            break
        lines = Lines(lab.scope)
        if (result := lab.run(scenario, lines=lines, run_on=RUN_ON_STEPS)) is not None:
            fails = any(is_alike(each, scene.finding) for each in result.findings)
            if fails or result.is_clean:
                spectrum.add(lines, fails=fails)
    return spectrum


def spectrum_clues(scene: Scene, spectrum: Spectrum) -> Iterator[Clue]:
    for act in {act.statement: act for act in scene.acts}.values():
        if (passing := spectrum.passing_runs(act)) < spectrum.passing_count:
            why = (
                f"{brief(act.statement)} ran in step {act.step}, and in {passing or 'none'} of "
                f"{spectrum.passing_count} similar runs that pass"
            )
            weight = 0.3 if act.step in scene.steps else 0.2
            yield Clue("spectrum", act, weight * spectrum.score(act), why)


def _nearby(scenario: Scenario, space: Space) -> Iterator[Scenario]:
    """One simplification away, of each sort in turn. Those of a shrunk scenario do not fail."""
    seen = {dumps(scenario)}
    rows = itertools.zip_longest(*(simplify(scenario, space) for simplify in PASSES))
    for each in itertools.chain.from_iterable(rows):
        if each is not None and each.events and (text := dumps(each)) not in seen:
            seen.add(text)
            yield each
