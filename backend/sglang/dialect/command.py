"""SGLang's launch command, read as its own parser would, with a note for all that is not.

`flags.txt` has the flags of the published releases' parsers. `tests/logs/published.py` writes it.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

from packaging.version import Version

from slotsim.backend.sglang.dialect.arguments import Arguments, is_kept, is_plain
from slotsim.backend.sglang.dialect.calls import calls_in
from slotsim.backend.sglang.dialect.excerpt import PROGRAM, Excerpt
from slotsim.scenarios.logs.launch.commands import Run, launches_in
from slotsim.scenarios.logs.launch.flags import Given
from slotsim.scenarios.logs.launch.parser import Parser

_TABLE = Path(__file__).with_name("flags.txt")
_MOST_NOTES = 12
_OF_SERVE = "--model-type model_type 1 text"
"""`sglang serve` takes this one out before its parser sees the rest."""
_OUTSIDE = "it is outside the command"
_REMARKS = {"is unknown": "is no flag of a published release"}


class Commands:
    """All the launch commands of one log."""

    def __init__(self, excerpt: Excerpt) -> None:
        self._numbers = excerpt.numbers
        self._quoted = excerpt.quoted
        self._found = None
        if excerpt.lines:
            self._found = launches_in(excerpt.lines, excerpt.indents, PROGRAM, parser(), _is_ours)
        self._calls = list(calls_in(excerpt.lines))

    def arguments(self, ahead: range, behind: range = range(0)) -> Arguments | None:
        """Those of the last command in the lines `ahead`, or else of the first one `behind`."""
        if self._found is None:
            return None
        commands, loose, defaults = self._found
        calls = self._within(self._calls, ahead) + self._within(self._calls, behind)
        # A call that names no keyword, as in a traceback, gives a note and displaces nothing.
        blind = [run for run in calls if not any(one.name for one in run.given)]
        echoes = [run for run in calls if run.line in self._quoted and not _sets_a_value(run)]
        if len(echoes) < len(calls) or self._within(commands, ahead):
            blind += echoes
        commands = commands + [run for run in calls if run not in blind]
        commands.sort(key=lambda run: run.line)
        near = self._within(commands, ahead) + self._within(commands, behind)
        failing = [run for run in near if not run.doubt] or near
        chosen = self._within(failing, ahead)[-1:] or failing[:1]
        # A variable may hold the start of a command, and a later line the whole.
        chosen = [run for run in failing if _extends(run, chosen[0])][-1:]
        alone = self._within(loose, ahead) + self._within(loose, behind)
        given = [one for command in chosen for one in command.given]
        notes = [
            f"The launch command on {self._lines([run])} was read, but {run.doubt}."
            for run in chosen
            if run.doubt
        ]
        has_room = _leaves_room(given)
        if has_room:
            sure = [one for run in alone if not run.doubt for one in _telling(run)]
            if any(is_kept(one.name) for one in sure):
                given = sure + given
                notes.append(f"Flags were read from {self._lines(sure)}, outside any command.")
        values = {one.name: one.value for one in given}
        if others := [run for run in near if _differs(run.given, values)]:
            notes.append(
                f"The launch command on {self._lines(chosen)} was read. "
                f"Another, on {self._lines(others)}, differs from it."
            )
        for run in alone:
            why = (run.doubt or "another line overrides it") if has_room else _OUTSIDE
            unread = (one for one in _telling(run) if _differs([one], values))
            notes += [f"{self._flag(one)} was not read: {why}." for one in unread]
        notes += self._problems(given + [one for run in blind for one in run.given])
        if given:
            last = max(one.line for one in given)
            names = [name for line, name in defaults.items() if line <= last]
            notes += [f"${name} is not set here, so its default was taken." for name in names]
        named = [run.named for run in chosen if run.named]
        if not (given or notes or named):
            return None
        arguments = self._arguments(given, notes)
        for name in named:  # `sglang serve MODEL` has no flag for it.
            arguments.words.setdefault("model_path", name)
        return arguments

    def _within(self, runs: list[Run], lines: range) -> list[Run]:
        return [run for run in runs if self._numbers[run.line] in lines]

    def _problems(self, given: list[Given]) -> Iterator[str]:
        for one in given:
            if one.remark:
                ending = "" if one.name else ", and was not read"
                subject = self._flag(one) if one.spelling else self._flag(one).capitalize()
                yield f"{subject} {_REMARKS.get(one.remark, one.remark)}{ending}."
            elif not one.name:
                yield f"Any flags in {self._flag(one)} were not read: its value is unknown."
            if one.name == "config":
                yield f"The file that {self._flag(one)} names was not opened. Paste its lines in."

    def _arguments(self, given: list[Given], notes: list[str]) -> Arguments:
        notes = list(dict.fromkeys(notes))
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES:] = [f"There are {len(notes) - _MOST_NOTES} more such notes."]
        arguments = Arguments(notes=notes)
        for name, one in {one.name: one for one in given if one.name}.items():
            problem = one.problem
            if isinstance(one.value, int | float) and not is_plain(name, str(one.value)):
                problem = "is too large or too small"
            if problem and is_kept(name):
                arguments.unread[name] = f"{self._flag(one)} was not read: it {problem}."
            else:
                arguments.add(name, one.text or ("$" if problem else str(one.value)))
                if not is_kept(name) and name not in arguments.other_names:
                    arguments.switched_off.append(name)
        return arguments

    def _flag(self, one: Given) -> str:
        place = self._lines([one])
        return f"{one.spelling} ({place})" if one.spelling else f"a word on {place}"

    def _lines(self, places: Sequence[Given | Run]) -> str:
        first, last = (pick(self._numbers[one.line] for one in places) for pick in (min, max))
        return f"line {first}" if first == last else f"lines {first} to {last}"


@functools.cache
def published() -> list[str]:
    """The releases that the table covers, oldest first."""
    rows = _TABLE.read_text().splitlines()
    return sorted({end for row in rows for end in row.split()[0].split("-")}, key=Version)


@functools.cache
def parser() -> Parser:
    span = f"{published()[0]}-{published()[-1]}"
    return Parser(f"{_TABLE.read_text()}{span} {_OF_SERVE}", {"count": _count})


def _count(text: str) -> int:
    """SGLang's sizes: `8k` is 8,000 and `8Ki` is 8,192. It refuses `8K` and `1.5Ki`."""
    if match := re.fullmatch(r"(\d{1,18}(?:\.\d{1,18})?)([kMGT])", text.strip()):
        return int(Decimal(match[1]).scaleb(3 + 3 * "kMGT".index(match[2])))
    if match := re.fullmatch(r"(\d{1,18})([KMGT])i", text.strip()):
        return int(match[1]) << (10 + 10 * "KMGT".index(match[2]))
    return int(text)


def _is_ours(name: str) -> bool:
    """Whether an argument marks a model's server, as a port or a host does not."""
    return name == "model_path" or is_kept(name)


def _sets_a_value(run: Run) -> bool:
    return any(is_kept(one.name) and not one.problem for one in run.given)


def _leaves_room(given: list[Given]) -> bool:
    """Whether a command says nothing of the pools, or has more flags in a file."""
    names = [one.name for one in given]
    return "config" in names or not any(map(is_kept, names))


def _extends(run: Run, other: Run) -> bool:
    start = [(one.name, one.value) for one in run.given[: len(other.given)]]
    return start == [(one.name, one.value) for one in other.given]


def _telling(run: Run) -> list[Given]:
    """Prose names a flag without giving it a value, and other programs have other flags."""
    return [
        one
        for one in run.given
        if (one.value is not None or re.search(r"set by|value [-+]?\d|word", one.problem))
        and (one.remark != "is unknown" or is_kept(one.name))
    ]


def _differs(given: Iterable[Given], values: Mapping[str, object]) -> bool:
    last = {one.name: one.value for one in given if is_kept(one.name)}
    return any(name not in values or values[name] != value for name, value in last.items())
