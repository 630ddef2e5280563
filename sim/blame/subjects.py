"""What to watch for a finding: the two things in a census that should agree, and do not."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from slotsim.invariants.counters import counted
from slotsim.invariants.holds import Census, Pool, holder_name
from slotsim.invariants.owners import owners, times_in
from slotsim.invariants.violation import slots
from slotsim.sim.results import Finding

TREE = "the tree"


class Reading(NamedTuple):
    parties: tuple[str, ...]
    """Those who have the slot, or who account for the lock."""
    number: int = 0
    """The engine's own number."""
    excess: int = 0
    """Of owners over one, or of the engine's number over the right one. It should be 0."""


class Subject(NamedTuple):
    sort: Literal["slot", "lock", "total"]
    name: str
    """In words, such as `kv slot 7`."""
    pool: str
    read: Callable[[Pool], Reading]
    slot_id: int | None = None
    unit: int = 1
    """How many tokens an id stands for, as far as the pool's totals tell."""
    keeper: str | None = None
    """Who should have the slot, where it is wrong for any other to have it."""


def pool_in(census: Census | None, name: str | None) -> Pool | None:
    return next((pool for pool in census.pools if pool.name == name), None) if census else None


def subject_of(finding: Finding, pool: Pool) -> Subject | None:
    """`pool` is as it was after the failing step."""
    if finding.kind == "counter":
        wrong = (each.name for each in pool.counters if _total(each.name)(pool).excess)
        name = next(wrong, "")
        return Subject("total", f"the total {name}", pool.name, _total(name)) if name else None
    if finding.kind == "lock" and pool.locks:
        wrong = (each.node for each in pool.locks if each.count != len(each.holders))
        if node := next(wrong, "" if finding.ids else pool.locks[0].node):
            return Subject("lock", f"the {pool.name} lock of node {node}", pool.name, _lock(node))
    if not finding.ids:
        return None
    slot_id, name = finding.ids[0], slots(pool.name, finding.ids[:1])
    if finding.kind == "lock" and pool.references is not None:
        return Subject("lock", f"the reference count of {name}", pool.name, _references(slot_id))
    unit = max((each.unit for each in pool.counters), default=1)
    keeper = TREE if finding.kind == "lock" else None
    return Subject("slot", name, pool.name, _owners(slot_id), slot_id, unit, keeper)


def _owners(slot_id: int) -> Callable[[Pool], Reading]:
    def read(pool: Pool) -> Reading:
        stakes = [one for one in owners(pool) for _ in range(min(times_in(one.ids, slot_id), 3))]
        # A node's name changes as the tree splits, which hands nothing over.
        names = {"tree": TREE, "free": "the free list"}
        parties = sorted(names.get(one.party, one.label) for one in stakes)
        free = sum(one.party == "free" for one in stakes)
        held = min(len(stakes) - free, 1) if pool.rule == "refcounted" else len(stakes) - free
        is_inside = 0 <= slot_id - pool.first_id < pool.size
        return Reading(tuple(parties), excess=free + held - is_inside)

    return read


def _lock(node: str) -> Callable[[Pool], Reading]:
    def read(pool: Pool) -> Reading:
        lock = next((each for each in pool.locks if each.node == node), None)
        if lock is None:
            return Reading(())
        return Reading(tuple(sorted(lock.holders)), lock.count, lock.count - len(lock.holders))

    return read


def _references(slot_id: int) -> Callable[[Pool], Reading]:
    def read(pool: Pool) -> Reading:
        holds = [
            one for one in pool.holds if one.protected for _ in range(times_in(one.ids, slot_id))
        ]
        count = 0 if pool.references is None else int(pool.references[slot_id - pool.first_id])
        parties = sorted(holder_name(one.party, one.name) for one in holds)
        return Reading(tuple(parties), count, count - len(holds))

    return read


def _total(name: str) -> Callable[[Pool], Reading]:
    def read(pool: Pool) -> Reading:
        counter = next(each for each in pool.counters if each.name == name)
        right = counted(pool, counter.counts) * counter.unit
        return Reading((), counter.value, counter.value - right)

    return read
