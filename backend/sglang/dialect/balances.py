"""Gather the lines of the engine's balance checks into symptoms, and judge each by its sums."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from slotsim.backend.sglang.dialect.sums import Tally, add_up, classify, pool_of
from slotsim.scenarios.logs.page import Line, Page
from slotsim.scenarios.logs.reading import PoolSum, Symptom

Context = Literal["idle", "busy", "routine", "watchdog", "bare"]
"""What printed the lines: a failed check, the verbose busy check, a dump, or nothing we saw."""

_KEY_BACKWARDS = re.compile(r" ?([a-z_.()]*)")
_NEAR_CHARACTERS = 300
_NEAR_LINES = 30


@dataclass
class Check:
    """One run of a check: at most one line for each pool."""

    context: Context
    line: Line
    tallies: list[Tally] = field(default_factory=list)


class Balances:
    """Follows headlines, tags and numbers. Each finished check goes to `done`."""

    def __init__(self, done: Callable[[Check], None]) -> None:
        self._done = done
        self._check: Check | None = None
        self._tally: Tally | None = None
        self._context: Context = "bare"
        self._headline: Line | None = None
        self._line = Line(0, 0, "")

    def announce(self, context: Context, line: Line, pool: str | None = None) -> None:
        """A headline. It may follow its numbers, or add a second pool to the check before."""
        self._approach(line)
        if self._check and self._check.context == "bare" and context == "idle":
            self._check.context = context
        elif self._tally and self._tally.inclusive and self._context == "bare":
            self._context = context
        self.end_line()
        self._context, self._headline = context, line
        if pool:
            self._tally = Tally(pool)

    def tag(self, tag: str, line: Line) -> Tally:
        self._approach(line)
        self.end_line()
        self._tally = Tally(pool_of(tag), tag)
        return self._tally

    def number(self, page: Page, since: int, match: re.Match[str]) -> bool:
        """Take `key=number` if it belongs to a pool's line. `since` is where the last one ended."""
        key, start = _key_before(page, since, match.start())
        role, pool = classify(key)
        gap = page.lower[since:start]
        value = int(re.sub("[,_]", "", match["digits"]))
        if role is None:
            adjacent = re.fullmatch(r",\s*", gap) and not match["fraction"]
            if self._tally is None or not self._tally.values or not adjacent:
                return False
            self._tally.add_stranger(key, value)
            return True
        if not self._continues(role, gap):
            self.end_line()
        tally = self.term(role, key, value, pool, page.line_at(start))
        if match["fraction"]:
            tally.damage = f"a whole number for {role}="
        elif len(tally.values) > 1 and re.fullmatch(r"[^,=]*\d,\s*", gap):
            tally.damage = f"the number before {role}=, which is broken in two"
        return True

    def term(self, role: str, key: str, value: int, pool: str | None, line: Line) -> Tally:
        self._approach(line)
        tally = self._tally
        if tally is None or role in tally.values or (pool and tally.values and pool != tally.name):
            self.end_line()
            tally = self._tally = Tally()
        tally.pool = tally.pool or pool
        tally.values[role], tally.keys[role] = value, key
        return tally

    def latest(self, pool: str | None = None) -> Tally | None:
        """The open check's line for a pool, to which ids or an excuse may still be added."""
        tallies = [*(self._check.tallies if self._check else ()), self._tally]
        return next((one for one in tallies[::-1] if one and pool in (None, one.name)), None)

    def blame_watchdog(self, line: Line) -> None:
        """The timeout is logged beside the dump, whose own first line a paste may lack."""
        self.end_line()
        if self._check and self._check.context == "bare":
            self._check.context = "watchdog"
        self.finish()
        self._context, self._line = "watchdog", line

    def end_line(self) -> None:
        tally, self._tally = self._tally, None
        if tally is None or not tally.values:
            return
        if not tally.recognisable and self._context not in ("idle", "busy"):
            return
        check = self._check
        repeated = check and any(tally.name == other.name for other in check.tallies)
        if check is None or repeated or check.context != self._context:
            self._emit()
            check = self._check = Check(self._context, self._headline or self._line)
        check.tallies.append(tally)
        self._headline = None

    def finish(self) -> None:
        self.end_line()
        self._emit()
        if self._headline and self._context in ("idle", "busy"):
            self._done(Check(self._context, self._headline))
        self._context, self._headline = "bare", None

    def abandon(self) -> None:
        """Lines were skipped, so what is open may be only a part."""
        self._check, self._tally, self._context, self._headline = None, None, "bare", None

    def _continues(self, role: str, gap: str) -> bool:
        """Terms are a list with commas. Any other line may have an `uncached=` of its own."""
        if len(gap) > _NEAR_CHARACTERS:
            return False
        if self._tally is None or not self._tally.values or role.endswith("part"):
            return True
        gap = gap.strip()
        listed = gap.startswith(",") or gap.endswith(",") or not gap
        return listed and "=" not in gap.rpartition(",")[2]

    def _approach(self, line: Line) -> None:
        # A dump lists its requests first, at any length.
        awaited = self._context == "watchdog" and self._headline
        if line.number - self._line.number > _NEAR_LINES and not awaited:
            self.finish()
        self._line = line

    def _emit(self) -> None:
        if self._check:
            self._done(self._check)
        self._check = None


def _key_before(page: Page, since: int, equals: int) -> tuple[str, int]:
    """The key may be wrapped, or may have the end of the line above stuck to its front."""
    backwards = _KEY_BACKWARDS.match(page.lower[max(since, equals - 100) : equals][::-1])
    end = equals - backwards.start(1) if backwards else equals
    start = position = equals - backwards.end() if backwards else equals
    while position < end:
        key = page.lower[position:end].lstrip(".()")
        if classify(key)[0]:
            return key, position
        position = page.line_end(position)
    return page.lower[start:end], start


def judge(check: Check, *, decode_server: bool) -> Symptom:
    """The verdict comes from the sign of the sums. The headline says "leak" for any of them."""
    busy = check.context in ("busy", "routine", "watchdog")
    sums = tuple(add_up(tally, busy=busy, decode_server=decode_server) for tally in check.tallies)
    notes = tuple(note for one in sums for note in one.notes)
    missing = tuple(what for one in sums for what in one.missing)
    if check.context == "watchdog":
        summary = "a watchdog dump leaves out what running requests hold, so its sums prove nothing"
        missing = ("a check made at idle, or with SGLANG_ENABLE_STRICT_MEM_CHECK_DURING_BUSY=1",)
        return Symptom(verdict="unknown", pool=None, summary=summary, missing=missing)
    off = [one for one in sums if one.delta]
    if off:
        delta = off[0].delta or 0
        return Symptom(
            verdict="leak" if delta < 0 else "surplus",
            pool=off[0].pool,
            delta=delta,
            summary="; ".join(map(_describe, off)),
            sums=sums,
            notes=notes,
            missing=missing,
        )
    summary, missing = _undecided(check, sums, missing)
    verdict: Literal["unknown", "balanced"] = "unknown" if missing else "balanced"
    return Symptom(
        verdict=verdict,
        pool=None,
        delta=None if missing else 0,
        summary=summary,
        sums=sums,
        notes=notes,
        missing=missing,
    )


def _describe(one: PoolSum) -> str:
    delta = one.delta or 0
    unit = {"mamba": "slot", "checkpoint": "slot", "req": "row"}.get(one.pool, "token")
    amount = f"{abs(delta):,} {unit}{'s' if abs(delta) > 1 else ''}"
    return f"{one.pool} is {amount} short" if delta < 0 else f"{one.pool} has {amount} too many"


def _undecided(
    check: Check, sums: tuple[PoolSum, ...], missing: tuple[str, ...]
) -> tuple[str, tuple[str, ...]]:
    if not sums:
        return "the engine's check failed, but its counts are not here", (
            "the lines after the headline, with total=, available= and evictable=",
        )
    if missing or all(one.delta is None for one in sums):
        return "the counts give no sum", missing or ("a line that the engine holds to its total",)
    # The older checks also fail on a lock that is held at idle, while every sum balances.
    locked = any(not tally.tag and tally.values.get("protected") for tally in check.tallies)
    if check.context in ("idle", "busy") and not locked:
        return "the engine's check failed, but the pools printed here balance", (
            "the line of the pool that is off, which follows these",
        )
    return "every pool adds up to its total", ()
