"""Clues from the watchpoint: who last took the slot or the lock, and who let go of it."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence, Set

from slotsim.sim.blame.clues import Clue
from slotsim.sim.blame.facts import brief, facts_of, gives_back
from slotsim.sim.blame.subjects import Subject
from slotsim.sim.blame.trace import Act, Call
from slotsim.sim.blame.watch import Change, Watch

OUTWARD = 0.75
"""How much of a statement's suspicion falls on its caller."""


def unbalanced(watch: Watch) -> list[Change]:
    """The changes that went the way that it is now wrong, and that nothing has made up for."""
    keeper, last = watch.subject.keeper, watch.changes[-1:]
    if keeper and last and keeper not in last[0].after.parties:
        return [each for each in watch.changes if keeper in each.before.parties][-1:]
    standing: list[Change] = []
    for change in watch.changes:
        standing.append(change)
        excesses = [each.before.excess for each in standing]
        if change.after.excess in excesses:
            del standing[excesses.index(change.after.excess) :]
    return [each for each in standing if each.shift * standing[-1].after.excess > 0]


def handover_clues(watch: Watch) -> Iterator[Clue]:
    subject, wrong = watch.subject, unbalanced(watch)
    # A lock is released where it was taken, or wherever its receipt goes, and seldom by a caller.
    fade = 0.5 if subject.sort == "lock" and wrong and wrong[0].shift > 0 else OUTWARD
    for index, change in enumerate(wrong[:3]):
        words = _told(subject, change, is_wrong=True)
        # To let go is mostly right, and the fault is in what should have come before it.
        only_lets_go = len(change.after.parties) < len(change.before.parties)
        weight = 0.5 if index else 0.75 if only_lets_go else 1.0
        weight *= 0.4 if _has_done_its_part(watch, change) else 1
        yield from _outward("handover", change.act, weight, words, _agents(watch, change), fade)
    others = _counterparts(watch, wrong)
    for change in others:
        words = _told(subject, change, is_wrong=False)
        is_by_several = abs(change.after.number - change.before.number) > 1
        weight = 1.5 if is_by_several else 0.35 if wrong else 0.15 if watch.writes else 0.5
        weight += 0.6 * any(_has_done_its_part(watch, each) for each in wrong[:1])
        yield from _outward("counterpart", change.act, weight, words, _agents(watch, change), fade)
    both = sorted({*wrong[:2], *others}, key=watch.changes.index)[-2:]
    is_release = [each.after.number < each.before.number for each in both]
    if len(both) == 2 and all(map(_gained, both) if subject.sort == "slot" else is_release):
        yield from _fork(subject, *both)
    for act in watch.writes[-1:]:
        yield from _outward("write", act, 0.7, f"last wrote {subject.name}, in step {act.step}")


def _has_done_its_part(watch: Watch, change: Change) -> bool:
    """It drops a receipt after a release of that lock, so the count was too high before."""
    before = watch.changes[: watch.changes.index(change)][-1:]
    releases = (each.act for each in before if each.after.number < each.before.number)
    is_drop = len(change.after.parties) < len(change.before.parties)
    return is_drop and any(a.call is change.act.call for each in releases for a in each.stack())


def _agents(watch: Watch, change: Change) -> Set[Call]:
    """The calls that take a slot or a lock only to return it. Their caller owes it back."""
    if watch.subject.sort == "slot":
        return watch.returners if change.shift < 0 else set()
    if watch.subject.sort == "total" or change.after.number != change.before.number + 1:
        return set()
    calls = (act.call for act in change.act.stack())
    return set(itertools.takewhile(lambda call: call.has_result, calls))


def _counterparts(watch: Watch, wrong: Sequence[Change]) -> list[Change]:
    """The earlier handovers that still stand: to each present owner, or the lock's acquire."""
    if not watch.changes or watch.subject.sort == "total":
        return []
    final, earlier = watch.changes[-1].after, [c for c in watch.changes if c not in wrong]
    if watch.subject.sort == "lock":
        alike = [c for c in earlier if (c.after.number - c.before.number) * (final.excess or 1) > 0]
        return alike[-1:]
    if not final.parties:
        return [each for each in earlier if _gained(each)][-1:]
    gains = ([c for c in earlier if party in _gained(c)][-1:] for party in set(final.parties))
    return sorted({each for gain in gains for each in gain}, key=earlier.index)


def _fork(subject: Subject, first: Change, second: Change) -> Iterator[Clue]:
    """The innermost call that leads to both of two handovers is where they should have agreed."""
    firsts = {act.call: act for act in first.act.stack()}
    act = next((each for each in second.act.stack() if each.call in firsts), None)
    if act is not None and first.act.step == second.act.step:
        verb = "hands over" if subject.sort == "slot" else "changes"
        line = firsts[act.call].statement.lineno
        why = f"it {verb} {subject.name} a second time, after line {line}"
        yield Clue("fork", act, 1.0, why)


def _outward(
    sort: str,
    act: Act,
    weight: float,
    words: str,
    agents: Set[Call] = frozenset(),
    fade: float = OUTWARD,
) -> Iterator[Clue]:
    for each in act.stack():
        subject = brief(each.statement) if each is act else f"it leads to {act.call.name}, which"
        # A function that only sets fields does as it is told.
        is_setter = not any(facts_of(one).calls for one in each.call.statements.values())
        share = 0.35 if each.call in agents else 0.5 if is_setter else 1
        yield Clue(sort, each, weight * share, f"{subject} {words}", each is act)
        weight *= 1 if share < 1 else fade + 0.1 * gives_back(each.call.name)


def _gained(change: Change) -> list[str]:
    return list(Counter(change.after.parties) - Counter(change.before.parties))


def _told(subject: Subject, change: Change, *, is_wrong: bool) -> str:
    before, after, name = change.before, change.after, subject.name
    when = f"in step {change.act.step}"
    gained, lost = _gained(change), _gained(Change(change.act, after, before))
    if subject.sort == "total":
        if after.number != before.number:
            return f"moves {name} from {before.number:,} to {after.number:,}, unlike the slots"
        return f"moves slots in or out of {name}, which stays at {after.number:,}"
    if subject.sort == "slot":
        if gained:
            also = (
                f", while {' and '.join(before.parties)} has it"
                if is_wrong and before.parties
                else ""
            )
            return f"hands {name} to {' and '.join(gained)} {when}{also}"
        return f"drops the last reference to {name}, that of {' and '.join(lost)}"
    if after.number > before.number:
        return f"takes {name} {when}, and no release matches it"
    if after.number < before.number:
        counts = f"from {before.number} to {after.number}"
        return f"releases {name} {when}, {counts}, with {_receipts(after.parties)}"
    if gained:
        return (
            f"gives {' and '.join(gained)} a receipt for {name}, whose count stays {after.number}"
        )
    return f"drops the receipt of {' and '.join(lost)} for {name}, whose count stays {after.number}"


def _receipts(parties: Sequence[str]) -> str:
    return f"the receipt of {' and '.join(parties)} still held" if parties else "no receipt left"
