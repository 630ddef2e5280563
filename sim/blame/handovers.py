"""Clues from the watchpoint: who last took the slot or the lock, and who let go of it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from slotsim.sim.blame.clues import Clue
from slotsim.sim.blame.facts import brief, facts_of, gives_back
from slotsim.sim.blame.subjects import Subject
from slotsim.sim.blame.trace import Act
from slotsim.sim.blame.watch import Change, Watch

OUTWARD = 0.75
"""How much of a statement's suspicion falls on its caller."""


def unbalanced(watch: Watch) -> list[Change]:
    """Since all was last in order, the changes that went the way that it is now wrong."""
    changes = watch.changes
    final = changes[-1].after.excess if changes else 0
    start = max(
        (at for at, each in enumerate(changes) if each.before.excess * final <= 0), default=0
    )
    return [each for each in changes[start:] if each.shift * final > 0]


def handover_clues(watch: Watch) -> Iterator[Clue]:
    subject, wrong = watch.subject, unbalanced(watch)
    for index, change in enumerate(wrong[:3]):
        words = _told(subject, change, is_wrong=True)
        # To let go is mostly right, and the fault is in what should have come before it.
        only_lets_go = len(change.after.parties) < len(change.before.parties)
        weight = 0.5 if index else 0.75 if only_lets_go else 1.0
        yield from _outward("handover", change.act, weight, words)
    others = _counterparts(watch, wrong)
    for change in others:
        words = _told(subject, change, is_wrong=False)
        is_by_several = abs(change.after.number - change.before.number) > 1
        weight = 1.5 if is_by_several else 0.35 if wrong else 0.15 if watch.writes else 0.5
        yield from _outward("counterpart", change.act, weight, words)
    both = sorted({*wrong[:2], *others}, key=watch.changes.index)[-2:]
    is_release = [each.after.number < each.before.number for each in both]
    if len(both) == 2 and all(map(_gained, both) if subject.sort == "slot" else is_release):
        yield from _fork(subject, *both)
    for act in watch.writes[-1:]:
        yield from _outward("write", act, 0.7, f"last wrote {subject.name}, in step {act.step}")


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


def _outward(sort: str, act: Act, weight: float, words: str) -> Iterator[Clue]:
    for each in act.stack():
        subject = brief(each.statement) if each is act else f"it leads to {act.call.name}, which"
        # A function that only sets fields does as it is told.
        is_setter = not any(facts_of(one).calls for one in each.call.statements.values())
        yield Clue(
            sort, each, weight * (0.5 if is_setter else 1), f"{subject} {words}", each is act
        )
        weight *= 1 if is_setter else 0.85 if gives_back(each.call.name) else OUTWARD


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
