"""Shrink what a search finds, and try it at the log's own sizes."""

import contextlib
from collections import Counter
from collections.abc import Hashable

from msgspec.structs import asdict

from slotsim.backend.registry import record_of
from slotsim.errors import ScenarioError
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.logs.reading import Boot
from slotsim.sim.dispatch import run_with
from slotsim.sim.novelty.likeness import identity, with_cause
from slotsim.sim.novelty.oracle import Seeking
from slotsim.sim.repro.records import Reproduction
from slotsim.sim.repro.resize import at_sizes
from slotsim.sim.repro.scaling import sizes_of
from slotsim.sim.repro.setting import Setting
from slotsim.sim.repro.symptom import symptom_in
from slotsim.sim.search.budget import Budget
from slotsim.sim.search.campaign import Discovery
from slotsim.sim.search.consumers import shrunk
from slotsim.sim.search.events import Events, RunEnded
from slotsim.sim.workers.protocol import Workers

_MOST_TRIES = 4
"""How many scenarios are shrunk and tried at the log's sizes: in all, or with `keep_going`, for
each cause."""


class Confirmer:
    def __init__(
        self, workers: Workers, boot: Boot, setting: Setting, space: Space, oracle: Seeking
    ) -> None:
        self._workers, self._boot, self._setting = workers, boot, setting
        self._space, self._oracle = space, oracle
        self.best: dict[Hashable, Reproduction] = {}
        """For each cause, the first that is confirmed, or else the first."""

    def confirming(self, events: Events, budget: Budget, *, keep_going: bool) -> Events:
        """Try each discovery as it comes. The search ends at the first that is confirmed."""
        tries: Counter[Hashable] = Counter()
        with contextlib.closing(events):
            for event in events:
                yield event
                for found in event.found if isinstance(event, RunEnded) else ():
                    cause = identity(found.finding) if keep_going else None
                    if found.standing == "new" and tries[cause] < _MOST_TRIES:
                        with budget.paused():
                            yield from self._try(found)
                        tries[cause] += _MOST_TRIES if self._is_confirmed(found) else 1
                if tries[None] >= _MOST_TRIES:
                    return

    def _try(self, found: Discovery) -> Events:
        large = None
        try:
            yield from shrunk(found, self._workers, self._space, self._oracle)
            if symptom_in(self._boot.symptom, found.result.findings):
                large = _confirm(self._workers, self._boot, self._setting, found)
        finally:  # Large pools are slow, and after Ctrl-C the small scenario still stands.
            cause = identity(found.finding)
            has_symptom = symptom_in(self._boot.symptom, found.result.findings) is not None
            if has_symptom and (large or cause not in self.best):
                target = self._workers.target
                self.best[cause] = Reproduction(**asdict(found), target=target, at_log_sizes=large)

    def _is_confirmed(self, found: Discovery) -> bool:
        best = self.best.get(identity(found.finding))
        return best is not None and best.at_log_sizes is not None


def _confirm(workers: Workers, boot: Boot, setting: Setting, small: Discovery) -> Discovery | None:
    geometry = record_of(workers.target).geometry
    for scenario in at_sizes(small.scenario, sizes_of(setting), setting.sizes, geometry, boot.role):
        try:
            result = run_with(workers, scenario)
        except ScenarioError:
            continue  # The sizes that were drawn need not suit those that the log gives.
        finding = symptom_in(boot.symptom, result.findings)
        if finding and with_cause(small.finding, result.findings):
            return Discovery(finding=finding, scenario=scenario, result=result)
    return None
