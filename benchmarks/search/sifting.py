"""Find the first run of a recorded search that shows each fault, in as few runs as can be.

Until a run reaches a fault's place, a search with the fault is the clean search. After that its
feedback may differ, so the recorded runs that reach the place only estimate what it would run.

Most faults show in the first of those runs, and are tried alone there. The rest are tried together,
and a group that fails is halved. A fault is only ever found by a run in which it alone was on.
"""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

ERROR = "error"
"""In place of a finding: slotsim failed, or the engine would not start."""


class Run(Struct, frozen=True):
    """One run of a clean search."""

    seconds: float
    """Processor time from the start of the command to the end of this run."""
    scenario: str
    reached: frozenset[str]
    findings: frozenset[str]


class Fate(Struct, omit_defaults=True):
    """What has become of one fault."""

    tries: int = 0
    last_run: int = -1
    """The last that it was tried in. If it has a finding, this run showed it."""
    finding: str = ""
    errors: int = 0


Attempt = Callable[[Run, Sequence[str]], tuple[frozenset[str], frozenset[str]]]
"""Make the run with these faults on. It gives the findings, and the faults that were reached."""


def sift(
    number: int, run: Run, fates: Mapping[str, Fate], attempt: Attempt, most_tries: int | None
) -> None:
    """Try in this run each fault that is still to be tried there, and note it in its fate."""
    groups: dict[str, list[str]] = {}
    for name in sorted(run.reached & fates.keys(), key=lambda name: (fates[name].tries, name)):
        fate = fates[name]
        is_spent = most_tries is not None and fate.tries >= most_tries
        if not (fate.finding or is_spent) and fate.last_run < number:
            # One operator to a group, or a repeat could make up for a drop.
            is_alone = not fate.tries or fate.errors
            groups.setdefault(name if is_alone else name.split()[0], []).append(name)
    pending = list(groups.values())
    while pending:
        group = pending.pop()
        findings, reached = attempt(run, group)
        new = findings - run.findings
        tried = group if len(group) == 1 else [] if new else [n for n in group if n in reached]
        for name in tried:
            fate = fates[name]
            fate.tries, fate.last_run = fate.tries + 1, number
            fate.errors += ERROR in new
            fate.finding = min(new - {ERROR}, default="")
        # One fault can keep a run from the place of another.
        left = [name for name in group if name not in tried]
        parts = [left] if tried else [left[: len(left) // 2], left[len(left) // 2 :]]
        pending += filter(None, parts)
