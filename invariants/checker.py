"""Apply every invariant to a step. The checker sees a census and outputs, never a fault's name."""

from slotsim.invariants.answers import Answers
from slotsim.invariants.content import RightHashes, check_contents, check_reads
from slotsim.invariants.counters import check_counters
from slotsim.invariants.hoard import check_hoard
from slotsim.invariants.holds import Census
from slotsim.invariants.locks import check_locks
from slotsim.invariants.partition import check_partition
from slotsim.invariants.rejections import Rejections
from slotsim.invariants.sharing import check_sharing
from slotsim.invariants.step import Output
from slotsim.invariants.violation import Violation
from slotsim.invariants.wellformed import refuse_malformed
from slotsim.scenarios.events import Message


class Checker:
    """The invariants for one run."""

    def __init__(self) -> None:
        self._answers = Answers()
        self._right = RightHashes()
        self._rejections = Rejections()

    def expect(self, message: Message) -> None:
        """Take note of what a client has sent."""
        self._rejections.see(message)
        self._answers.see(message)

    def check_output(self, output: Output) -> list[Violation]:
        return self._answers.check(output) + self._rejections.check(output)

    def check_census(self, census: Census) -> list[Violation]:
        refuse_malformed(census)
        self._right.update(census.prefixes)
        found = []
        for pool in census.pools:
            found += check_partition(pool)
            found += check_locks(pool)
            found += check_sharing(pool)
            found += check_counters(pool)
            found += check_contents(pool, census.prefixes, self._right, self._answers.identify)
            found += check_reads(pool, self._answers.identify)
            found += check_hoard(pool)
            found += pool.reported
        return found
