"""Decide how much of a server to read at each step, and have that checked.

Small pools are always read in full, and so is an engine with few nodes and holders. A crowded one
that has `census_of` is read in part. It is read in full when a part is in doubt, at a fixed share
of its steps, and at the end.
"""

from collections.abc import Callable, Collection, Iterator

import numpy as np

from slotsim.backend.operations import Operation
from slotsim.backend.operations.races import Races, Work
from slotsim.backend.protocol import Server
from slotsim.invariants.census import as_holds
from slotsim.invariants.checker import Checker
from slotsim.invariants.free_lists import IdArray
from slotsim.invariants.holds import Census, Scope
from slotsim.invariants.step import Step
from slotsim.invariants.violation import Violation

SMALL_POOL_SIZE = 1024
CROWD = 128
"""More entries, holds and unanswered requests than this make an engine crowded."""
READ_PER_STEP = 2
"""A crowd of n is read in full once in n / 2 steps, so that adds the same to a step at any size."""
_MOST_ROUNDS = 3


class Readings:
    def __init__(self, name: str | None, server: Server, races: Races, *, in_part: bool) -> None:
        self.checker = Checker()
        self.census: Census | None = None
        self.was_crowded = False
        """Until then every census is whole, so this does not depend on `in_part`."""
        self.has_read_parts = False
        self._name, self._server, self._races = name, server, races
        self._census_of = _census_of(server) if in_part else None
        self._parts_left = 0
        self._at_work: Collection[str] = ()
        self._small_tree: Collection[str] | None = None
        """All of its nodes, while only the holders are a crowd."""
        self._operations: list[Operation] = []
        """Those that may have written since the last step."""
        self._touches: list[Work] = []
        """Parts of operations that have written since then, such as a forward's early stages."""

    def see_launch(self, operation: Operation) -> None:
        self._operations.append(operation)

    def see_touch(self, work: Work) -> None:
        self._touches.append(work)

    def take(self, step: Step, unanswered_count: int) -> list[Violation]:
        """Read and check it after this step."""
        found = []
        if step.crash:
            self.census = None
        elif self._parts_left and self._is_part_sound(step.requests):
            self._parts_left -= 1
            self.has_read_parts = True
        else:
            found = self._take_whole(unanswered_count)
        self._operations = [each for each in self._operations if not each.done]
        self._touches.clear()
        return found

    def complete(self) -> list[Violation]:
        """Read it in full, if the latest census was a part."""
        return self._take_whole(0) if self.census and self.census.part else []

    def _take_whole(self, unanswered_count: int) -> list[Violation]:
        if self._parts_left or (self.census and self.census.part):
            self.checker.forget()
        self.census = census = as_holds(self._server.census())
        crowd = max([len(pool.entries) + len(pool.holds) for pool in census.pools], default=0)
        crowd, self._parts_left = crowd + unanswered_count, 0
        if crowd > CROWD and any(pool.size > SMALL_POOL_SIZE for pool in census.pools):
            self.was_crowded = True
            if self._census_of and self.checker.can_follow(census):
                self._parts_left = crowd // READ_PER_STEP
                self._note_tree([prefix.name for prefix in census.prefixes])
        return self.checker.check_census(census, before_parts=self._parts_left > 0)

    def _is_part_sound(self, requests: Collection[str]) -> bool:
        holders = {*self._at_work, *(f"request {name}" for name in requests)}
        written = self.checker.owners_of(self._written())
        nodes = {*written.nodes, *(self._small_tree or ())}
        verdict: bool | Scope = self.checker.scope_of(holders.union(written.holders), nodes)
        for _ in range(_MOST_ROUNDS):
            if not isinstance(verdict, Scope) or self._census_of is None:
                break
            census = self._census_of(verdict)
            if census is None or census.part is None:
                self._census_of = None
                break
            self.census, self._at_work = census, census.part.holders
            if self._small_tree is not None:
                self._note_tree(census.part.nodes)
            verdict = self.checker.check_part(census, census.part, verdict)
        return verdict is True

    def _note_tree(self, nodes: Collection[str]) -> None:
        self._small_tree = nodes if len(nodes) <= CROWD else None

    def _written(self) -> Iterator[tuple[str, IdArray]]:
        for work in (*(each.work for each in self._operations), *self._touches):
            for access in work.writes:
                if self._name in (None, access.server or work.actor.server):
                    space = self._races.space_of(access, self._name)
                    yield space.pool, np.asarray(access.ids, np.int64) // space.unit


def _census_of(server: Server) -> Callable[[Scope], Census | None] | None:
    """A wrapper or a subclass that adds to `census` alone would have that left out of parts."""
    own = next((vars(kind) for kind in type(server).__mro__ if "census" in vars(kind)), ())
    is_replaced = "census" in getattr(server, "__dict__", ())
    return getattr(server, "census_of", None) if "census_of" in own and not is_replaced else None
