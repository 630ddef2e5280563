"""Clues from experiments: a small change to one statement with which the scenario passes.

Most such changes only steer around the fault, as by caching nothing. A repair leaves the rest of
the run as it was, so a cure weighs less for each thing that it disturbs.
"""

import ast
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from slotsim.invariants.owners import owners
from slotsim.sim.blame.clues import Clue
from slotsim.sim.blame.experiments import Experiment, Lab, experiments_on
from slotsim.sim.blame.handovers import unbalanced
from slotsim.sim.blame.lines import Lines, lines_of
from slotsim.sim.blame.omissions import lacks_give_back
from slotsim.sim.blame.ranking import ranked
from slotsim.sim.blame.scene import Scene
from slotsim.sim.results import Moment, Result

MOST_EXPERIMENTS, MOST_CURES = 40, 5
FEW_EXPERIMENTS = 20
"""Where the watchpoint has seen the handover that went wrong, the suspects are few."""


class Cure(NamedTuple):
    avoided: int
    """How many statements no longer run at all."""
    keeps_course: bool
    """It takes the same steps as far as the failure."""
    keeps_owners: bool
    """After the failing step, every slot but the finding's has the same owner."""

    @property
    def weight(self) -> float:
        weight = 2.4 * math.exp(-self.avoided / 25)
        return weight * (1 if self.keeps_course else 0.4) * (1 if self.keeps_owners else 0.4)


def cure_clues(scene: Scene, lab: Lab, clues: Sequence[Clue]) -> list[Clue]:
    """To leave out a call also leaves out any cure within it, so the inner one says more."""
    cures = list(_cures(scene, lab, clues))
    inner = defaultdict[ast.stmt, float](float)
    for cure in cures:
        for act in itertools.islice(cure.act.stack(), 1, None):
            if act.call.code is not cure.act.call.code and isinstance(act.statement, ast.Expr):
                inner[act.statement] = max(inner[act.statement], cure.weight)
    return [
        cure._replace(weight=cure.weight * (0.5 if inner[cure.act.statement] > cure.weight else 1))
        for cure in cures
    ]


def _cures(scene: Scene, lab: Lab, clues: Sequence[Clue]) -> Iterator[Clue]:
    cures, is_seen = 0, scene.watch and unbalanced(scene.watch)
    seconds = {clue.act.statement for clue in clues if clue.sort == "fork"}
    raisers = [clue.act.call.code for clue in clues if clue.sort == "raise"][:1]
    count = FEW_EXPERIMENTS if is_seen else MOST_EXPERIMENTS
    for experiment in itertools.islice(_experiments(scene, clues), count):
        if lab.is_spent or cures == MOST_CURES:
            return
        if cure := try_cure(experiment, scene, lab):
            cures += 1
            # Where to leave out either of two handovers cures, the second is the one too many.
            weight = cure.weight * (1.25 if experiment.act.statement in seconds else 1)
            # Next to a handover that was seen to go wrong, a detour around it tells little.
            weight *= 0.6 if is_seen and not cure.keeps_owners else 1
            # In the function that raises, a change may only silence the error.
            weight *= 0.3 if experiment.act.call.code in raisers else 1
            yield Clue("cure", experiment.act, weight, f"the scenario passes {experiment.words}")
            if cure == (0, True, True) and cures > 1:
                return


def _experiments(scene: Scene, clues: Sequence[Clue]) -> Iterator[Experiment]:
    """Guards around a give-back first. A missing give-back cannot be made up for by doing less."""
    outcomes = defaultdict(set)
    for act in scene.acts:
        outcomes[act.statement].add(act.entered_body)
    is_missing = scene.finding.kind in ("leak", "lock") and lacks_give_back(scene)
    guards = {clue.act.statement for clue in clues if clue.sort == "guard"}
    likeliest = [clue for _, clue in ranked(clues, lambda clue: clue.act.statement)]
    for clue in sorted(likeliest, key=lambda clue: clue.act.statement not in guards):
        both = len(outcomes[clue.act.statement]) > 1
        if not is_missing or clue.act.step in scene.steps:
            yield from experiments_on(clue.act, went_both_ways=both, may_skip=not is_missing)


def try_cure(experiment: Experiment, scene: Scene, lab: Lab) -> Cure | None:
    before, after, lines = _Course(lab.result), _Course(lab.result), Lines(lab.scope)
    result = lab.run_changed(experiment, observer=after.see, lines=lines)
    if result is None or not result.is_clean or result.progress < lab.result.progress:
        return None
    # The function's text may be newer than its code, and then any change would seem to cure.
    control = lab.run_changed(experiment._replace(change=lambda _: None), observer=before.see)
    if control is None or control.digest != lab.result.digest:
        return None
    ran = lines.all
    acts = {act.statement: act for act in scene.acts}.values()
    avoided = sum(ran.isdisjoint(lines_of(act)) for act in acts)
    return Cure(avoided, before.steps == after.steps, before.owners in (None, after.owners))


class _Course:
    """What a run did as far as the step in which another failed."""

    def __init__(self, failed: Result) -> None:
        self.steps: list[object] = []
        self.owners: set[tuple[str, str, int]] | None = None
        self._step, self._findings = failed.findings[0].step, failed.findings

    def see(self, moment: Moment) -> None:
        if moment.number < self._step:
            self.steps.append((moment.step.station, moment.step.requests, moment.step.variant))
        if moment.number == self._step - 1 and moment.census and self._findings[0].kind == "leak":
            # A slot that is never drawn does not leak, and that repairs nothing.
            self.steps.append([len(pool.free) for pool in moment.census.pools])
        elif moment.number == self._step and moment.census:
            self.owners = {
                (pool.name, stake.party, slot_id)
                for pool in moment.census.pools
                for stake in owners(pool)
                if stake.party != "free"
                for slot_id in np.setdiff1d(stake.ids, self._ids_in(pool.name)).tolist()
            }

    def _ids_in(self, pool: str) -> list[int]:
        return [slot_id for each in self._findings if each.pool == pool for slot_id in each.ids]
