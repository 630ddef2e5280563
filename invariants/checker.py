"""Apply every invariant to a step. The checker sees a census and outputs, never a fault's name."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from slotsim.invariants.answers import Answers
from slotsim.invariants.content import RightHashes, check_contents, check_reads
from slotsim.invariants.counters import check_counters
from slotsim.invariants.free_lists import IdArray, is_on_device
from slotsim.invariants.hoard import check_hoard
from slotsim.invariants.holds import Census, Part, Pool, Scope
from slotsim.invariants.ledger import Ledger
from slotsim.invariants.locks import check_locks
from slotsim.invariants.partition import check_partition
from slotsim.invariants.rejections import Rejections
from slotsim.invariants.sharing import check_sharing
from slotsim.invariants.snapshot import Snapshot, bytes_of, is_plain, snapshot_of
from slotsim.invariants.step import Output
from slotsim.invariants.violation import Violation
from slotsim.invariants.wellformed import refuse_malformed
from slotsim.scenarios.events import Message

LARGE_POOL_SIZE = 16_384
"""From here on, to follow a pool's changes is quicker than to count all of its ids."""


class Checker:
    """The invariants for one run."""

    def __init__(self) -> None:
        self._answers = Answers()
        self._right = RightHashes()
        self._rejections = Rejections()
        self._ledgers: dict[str, Ledger] = {}
        self._sound: dict[str, tuple[object, Snapshot]] = {}
        """For each plain pool without a ledger, the latest free list and snapshot found sound."""

    def expect(self, message: Message) -> None:
        """Take note of what a client has sent."""
        self._rejections.see(message)
        self._answers.see(message)

    def check_output(self, output: Output) -> list[Violation]:
        return self._answers.check(output) + self._rejections.check(output)

    @property
    def unanswered_count(self) -> int:
        return self._answers.unanswered_count

    def check_census(self, census: Census, *, before_parts: bool = False) -> list[Violation]:
        """A whole census. With `before_parts`, it is the one from which those are followed."""
        refuse_malformed(census)
        self._right.update(census.prefixes)
        found, ledgers, self._ledgers = [], self._ledgers, {}
        for pool in census.pools:
            is_on_host = not is_on_device(pool.free)
            is_large = pool.size >= LARGE_POOL_SIZE and is_on_host
            is_followed = (is_large or before_parts) and Ledger.can_follow(pool)
            ledger = ledgers.get(pool.name) if is_followed and not before_parts else None
            if ledger is not None and ledger.vouches_for(pool):
                self._ledgers[pool.name] = ledger
            elif is_on_host and not is_followed and is_plain(pool):
                found += self._check_if_changed(pool)
            elif broken := _check_ownership(pool):
                found += broken
            elif is_followed:
                self._ledgers[pool.name] = Ledger(pool)
            found += self._check_use(pool, census)
        return found

    @staticmethod
    def can_follow(census: Census) -> bool:
        """Whether parts can be checked after this whole census."""
        return all(pool.rule == "refcounted" or Ledger.can_follow(pool) for pool in census.pools)

    def owners_of(self, ids_by_pool: Iterable[tuple[str, IdArray]]) -> Scope:
        """As they were when they were last read."""
        scopes = [
            self._ledgers[pool].owners_of(ids) for pool, ids in ids_by_pool if pool in self._ledgers
        ]
        nodes = [node for scope in scopes for node in scope.nodes]
        return Scope(nodes, [holder for scope in scopes for holder in scope.holders])

    def scope_of(self, holders: Collection[str], nodes: Collection[str] = ()) -> Scope:
        """These, and the nodes that the holders had locked when they were last read."""
        locked = (node for each in self._ledgers.values() for node in each.locked_by(holders))
        return Scope({*nodes, *locked}, holders)

    def check_part(self, census: Census, part: Part, asked: Scope) -> bool | Scope:
        """Whether all is well, or else what to ask for instead. After False, take a whole one."""
        refuse_malformed(census)
        part = replace(
            part, nodes={*part.nodes, *asked.nodes}, holders={*part.holders, *asked.holders}
        )
        lacking = []
        for pool in census.pools:
            if ledger := self._ledgers.get(pool.name):
                verdict = ledger.follow(pool, part)
            else:  # Its entries own nothing, so it may lack some.
                verdict = pool.rule == "refcounted" and not _check_ownership(pool)
            if verdict is False:
                self._ledgers = {}
                return False
            if verdict is not True:
                lacking.append(verdict)
        # The next round may no longer show what this step has written.
        self._right.update(census.prefixes)
        if any(self._check_use(pool, census) for pool in census.pools):
            return False
        if lacking:
            holders = {*part.holders, *(each for scope in lacking for each in scope.holders)}
            nodes = {*part.nodes, *(each for scope in lacking for each in scope.nodes)}
            return self.scope_of(holders, nodes)
        return True

    def forget(self) -> None:
        """The next census is checked from nothing."""
        self._ledgers = {}

    def _check_if_changed(self, pool: Pool) -> list[Violation]:
        free = pool.free[:] if type(pool.free) is list else bytes_of(pool.free)
        reading = free, snapshot_of(pool)
        if reading == self._sound.get(pool.name):
            return []
        if not (broken := _check_ownership(pool)):
            self._sound[pool.name] = reading
        return broken

    def _check_use(self, pool: Pool, census: Census) -> list[Violation]:
        """These need only the nodes and holders that they are about."""
        found = []
        if pool.contents is not None:
            found += check_contents(pool, census.prefixes, self._right, self._answers.identify)
        if pool.misreads:
            found += check_reads(pool, self._answers.identify)
        if pool.needs:
            found += check_hoard(pool)
        found += pool.reported
        return found


def _check_ownership(pool: Pool) -> list[Violation]:
    return check_partition(pool) + check_locks(pool) + check_sharing(pool) + check_counters(pool)
