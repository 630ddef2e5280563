"""Decide how much of a server to read at each step, and have that checked.

An engine with few nodes and holders is always read in full. A crowded one that has `census_of` is
read in part, and in full when a part is in doubt, at a fixed share of its steps, and at the end.
"""

from collections.abc import Collection

from slotsim.backend.protocol import Server
from slotsim.invariants.census import as_holds
from slotsim.invariants.checker import Checker
from slotsim.invariants.holds import Census, Scope
from slotsim.invariants.step import Step
from slotsim.invariants.violation import Violation

CROWD = 128
"""More entries, holds and unanswered requests than this make an engine crowded."""
READ_PER_STEP = 2
"""A crowd of n is read in full once in n / 2 steps, so that adds the same to a step at any size."""
_MOST_ROUNDS = 3


class Readings:
    def __init__(self, server: Server, *, in_part: bool) -> None:
        self.checker = Checker()
        self.census: Census | None = None
        self.was_crowded = False
        """Until then every census is whole, so this does not depend on `in_part`."""
        self.has_read_parts = False
        self._server = server
        # Of the class, since a wrapper that changes `census` may pass on all other attributes.
        self._census_of = getattr(type(server), "census_of", None) if in_part else None
        self._parts_left = 0
        self._busy: Collection[str] = ()

    def take(self, step: Step, unanswered_count: int) -> list[Violation]:
        """Read and check it after this step."""
        if step.crash:
            self.census = None
            return []
        if self._parts_left and self._is_part_sound(step.requests):
            self._parts_left -= 1
            self.has_read_parts = True
            return []
        return self._take_whole(unanswered_count)

    def complete(self) -> list[Violation]:
        """Read it in full, if the latest census was a part."""
        return self._take_whole(0) if self.census and self.census.part else []

    def _take_whole(self, unanswered_count: int) -> list[Violation]:
        if self._parts_left or (self.census and self.census.part):
            self.checker.forget()
        self.census = census = as_holds(self._server.census())
        crowd = unanswered_count + max(
            [len(pool.entries) + len(pool.holds) for pool in census.pools], default=0
        )
        self.was_crowded |= crowd > CROWD
        self._parts_left = crowd // READ_PER_STEP if crowd > CROWD and self._census_of else 0
        return self.checker.check_census(census, before_parts=self._parts_left > 0)

    def _is_part_sound(self, requests: Collection[str]) -> bool:
        verdict: bool | Scope
        verdict = self.checker.scope_of({*self._busy, *(f"request {name}" for name in requests)})
        for _ in range(_MOST_ROUNDS):
            if not isinstance(verdict, Scope) or self._census_of is None:
                break
            census: Census | None = self._census_of(self._server, verdict)
            if census is None or census.part is None:
                self._census_of = None
                break
            self.census, self._busy = census, census.part.holders
            verdict = self.checker.check_part(census, census.part, verdict)
        return verdict is True
