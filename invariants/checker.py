"""Apply every invariant to a step. The checker sees a census and outputs, never a fault's name."""

from slotsim.errors import SlotsimError
from slotsim.invariants.content import RightHashes, check_contents
from slotsim.invariants.counters import check_counters
from slotsim.invariants.hoard import check_hoard
from slotsim.invariants.holds import Census
from slotsim.invariants.locks import check_locks
from slotsim.invariants.outputs import Answer
from slotsim.invariants.partition import check_partition
from slotsim.invariants.rejections import Rejections
from slotsim.invariants.sharing import check_sharing
from slotsim.invariants.step import Output
from slotsim.invariants.violation import Violation
from slotsim.invariants.wellformed import refuse_malformed
from slotsim.scenarios.events import Message, Submit


class Checker:
    """The invariants for one run."""

    def __init__(self) -> None:
        self._answers: dict[str, Answer] = {}
        self._right = RightHashes()
        self._rejections = Rejections()

    def expect(self, message: Message) -> None:
        """Take note of what a client has sent."""
        self._rejections.see(message)
        if isinstance(message, Submit):
            self._answers[message.id] = Answer(message)

    def check_output(self, output: Output) -> list[Violation]:
        if output.request not in self._answers:
            raise SlotsimError(f"the backend answered {output.request!r}, which was never sent.")
        return self._answers[output.request].check(output) + self._rejections.check(output)

    def check_census(self, census: Census) -> list[Violation]:
        refuse_malformed(census)
        self._right.update(census.prefixes)
        found = []
        for pool in census.pools:
            found += check_partition(pool)
            found += check_locks(pool)
            found += check_sharing(pool)
            found += check_counters(pool)
            found += check_contents(pool, census.prefixes, self._right, self._identify)
            found += check_hoard(pool)
            found += pool.reported
        return found

    def _identify(self, hashed: int) -> str:
        if hashed == 0:
            return "an empty one"
        for request, answer in reversed(self._answers.items()):
            if depth := answer.depth_of(hashed):
                return f"that of depth {depth} of request {request}"
        return "one that no request's tokens give"
