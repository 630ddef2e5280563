"""Give a run's findings their suspects. This runs where the engine is loaded."""

import gc

from slotsim.backend.protocol import Engine, Target
from slotsim.backend.registry import record_of
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.blame.clues import Clue
from slotsim.sim.blame.cures import cure_clues
from slotsim.sim.blame.experiments import Lab
from slotsim.sim.blame.handovers import handover_clues
from slotsim.sim.blame.omissions import give_back_clues, lacks_give_back
from slotsim.sim.blame.ranking import MOST_SUSPECTS, suspects_from
from slotsim.sim.blame.repeats import repeat_clues
from slotsim.sim.blame.scene import Scene, scene_of
from slotsim.sim.blame.scope import Scope
from slotsim.sim.blame.spectrum import Spectrum, spectrum_clues, spectrum_of
from slotsim.sim.blame.symptoms import symptom_clues
from slotsim.sim.blame.unused import unused_clues
from slotsim.sim.blame.witnessed import racing_lines
from slotsim.sim.results import Finding, Result, Suspect
from slotsim.sim.unlogged import unlogged


def suspects_of(
    target: Target, scenario: Scenario, result: Result, engine: Engine, *, thorough: bool = True
) -> tuple[Suspect, ...]:
    """Of the finding that ended the run. Unless `thorough`, no other scenario or code is run."""
    finding, scope = result.findings[0], Scope(target)
    if finding.race:
        return racing_lines(target, finding.race)
    with unlogged():
        scene = scene_of(engine, scenario, result, finding, scope)
        clues = own_clues(scene)
        if thorough:
            if record_of(target).patches_process:
                gc.freeze()  # It may collect at each start, and would go through the whole scene.
            lab = Lab(engine, scenario, result, scope)
            clues = weighed(clues, scene, spectrum_of(scene, lab))
            clues += cure_clues(scene, lab, clues)
    refusing, others = _refusing_tests(finding), suspects_from(clues)
    proven = [each for each in others if each.responsible]
    chosen = proven + _outside(proven, refusing[:1])
    chosen += _outside(chosen, others)
    return (*chosen, *_outside(chosen, refusing[1:]))[:MOST_SUSPECTS]


def own_clues(scene: Scene) -> list[Clue]:
    """Those that need no other run."""
    clues = [*symptom_clues(scene), *unused_clues(scene)]
    if scene.watch:
        clues += handover_clues(scene.watch)
    if scene.watch and lacks_give_back(scene):
        clues += give_back_clues(scene, scene.watch)
    else:
        clues += repeat_clues(scene)
    return clues


def weighed(clues: list[Clue], scene: Scene, spectrum: Spectrum) -> list[Clue]:
    """A clue counts for less where passing runs go too."""
    scaled = (c._replace(weight=c.weight * (1 + spectrum.score(c.act)) / 2) for c in clues)
    return [*scaled, *spectrum_clues(scene, spectrum)]


def _outside(chosen: list[Suspect], others: list[Suspect]) -> list[Suspect]:
    """Those of the others that are in no function of the chosen."""
    taken = {each.place for each in chosen}
    return [each for each in others if each.place not in taken]


def _refusing_tests(finding: Finding) -> list[Suspect]:
    wait = finding.wait
    if wait is None or wait.test is None:
        return []
    return [
        Suspect(
            site=test.site,
            function=test.function,
            why=f"it refuses request {wait.request}: `{test.source}`, with {test.numbers}",
        )
        for test in (wait.test, *wait.earlier)
    ]
