"""Choose the launch command of one boot, and say in a note what was not read."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

from slotsim.scenarios.logs.arguments import Arguments, plain_value
from slotsim.scenarios.logs.launch.calls import calls_in
from slotsim.scenarios.logs.launch.commands import Run, launches_in
from slotsim.scenarios.logs.launch.excerpt import Excerpt
from slotsim.scenarios.logs.launch.flags import Given

_MOST_NOTES = 12
_OUTSIDE = "it is outside the command"
_REMARKS = {"is unknown": "is no flag of a published release"}


class Commands:
    """All the launch commands of one log."""

    def __init__(self, excerpt: Excerpt) -> None:
        self._numbers = excerpt.numbers
        self._quoted = excerpt.quoted
        self._launcher = launcher = excerpt.launcher
        self._is_kept = launcher.is_kept
        self._found = None
        if excerpt.lines:
            lines, parser = launcher.respelled(excerpt.lines), launcher.parser()
            self._found = launches_in(
                lines, excerpt.indents, launcher.program, parser, self._is_ours
            )
        self._calls = list(calls_in(excerpt.lines, launcher))

    def of_boots(self, boots: Sequence[tuple[int, int | None]]) -> Iterator[Arguments | None]:
        """For each boot, given as its first line and the line at which it failed."""
        since = 0
        for at, (line, failed_at) in enumerate(boots, 1):
            # A command comes ahead of its boot's lines, but a paste may have it below the error.
            end = sys.maxsize if at == len(boots) else 0
            until = failed_at or end or line
            yield self._between(range(since, until + 1), range(until + 1, end))
            since = until + 1

    def last_with(self, name: str, value: str) -> Arguments | None:
        """Those of the last command that sets this argument so, as if there were no other."""
        if self._found is None:
            return None
        runs = [*self._found.commands, *self._calls]
        others = [
            run for run in runs if (name, value) not in ((e.name, e.value) for e in run.given)
        ]
        if len(others) == len(runs):
            return None
        return self._between(range(sys.maxsize), range(0), but=others)

    def _between(self, ahead: range, behind: range, but: Sequence[Run] = ()) -> Arguments | None:
        """Those of the last command in the lines `ahead`, or else of the first one `behind`."""
        if self._found is None:
            return None
        commands, loose, defaults = self._found
        calls = self._within(self._calls, ahead) + self._within(self._calls, behind)
        # A call that names no keyword, as in a traceback, gives a note and displaces nothing.
        blind = [run for run in calls if not any(one.name for one in run.given)]
        echoes = [run for run in calls if run.line in self._quoted and not self._sets_a_value(run)]
        if len(echoes) < len(calls) or self._within(commands, ahead):
            blind += echoes
        commands = commands + [run for run in calls if run not in blind]
        commands = [run for run in commands if run not in but]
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
        has_room = self._leaves_room(given)
        if has_room:
            sure = [one for run in alone if not run.doubt for one in self._telling(run)]
            if any(self._is_kept(one.name) for one in sure):
                given = sure + given
                notes.append(f"Flags were read from {self._lines(sure)}, outside any command.")
        values = {one.name: one.value for one in given}
        if others := [run for run in near if self._differs(run.given, values)]:
            notes.append(
                f"The launch command on {self._lines(chosen)} was read. "
                f"Another, on {self._lines(others)}, differs from it."
            )
        for run in alone:
            why = (run.doubt or "another line overrides it") if has_room else _OUTSIDE
            unread = (one for one in self._telling(run) if self._differs([one], values))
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
        for name in named:  # `serve MODEL` has no flag for it.
            arguments.words.setdefault(self._launcher.model, name)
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
            if isinstance(one.value, int | float) and plain_value(name, str(one.value)) is None:
                problem = "is too large or too small"
            if problem and self._is_kept(name):
                arguments.unread[name] = f"{self._flag(one)} was not read: it {problem}."
            else:
                self._launcher.add(
                    arguments, name, one.text or ("$" if problem else str(one.value))
                )
                is_other = not self._is_kept(name) and name not in self._launcher.nested
                if is_other and name not in arguments.other_names:
                    arguments.switched_off.append(name)
        return arguments

    def _flag(self, one: Given) -> str:
        place = self._lines([one])
        return f"{one.spelling} ({place})" if one.spelling else f"a word on {place}"

    def _lines(self, places: Sequence[Given | Run]) -> str:
        first, last = (pick(self._numbers[one.line] for one in places) for pick in (min, max))
        return f"line {first}" if first == last else f"lines {first} to {last}"

    def _is_ours(self, name: str) -> bool:
        """Whether an argument marks a model's server, as a port or a host does not."""
        return name == self._launcher.model or self._is_kept(name)

    def _sets_a_value(self, run: Run) -> bool:
        return any(self._is_kept(one.name) and not one.problem for one in run.given)

    def _leaves_room(self, given: list[Given]) -> bool:
        """Whether a command says nothing of the pools, or has more flags in a file."""
        names = [one.name for one in given]
        return "config" in names or not any(map(self._is_kept, names))

    def _telling(self, run: Run) -> list[Given]:
        """Prose names a flag without giving it a value, and other programs have other flags."""
        return [
            one
            for one in run.given
            if (one.value is not None or re.search(r"set by|value [-+]?\d|word", one.problem))
            and (one.remark != "is unknown" or self._is_kept(one.name))
        ]

    def _differs(self, given: Iterable[Given], values: Mapping[str, object]) -> bool:
        last = {one.name: one.value for one in given if self._is_kept(one.name)}
        return any(name not in values or values[name] != value for name, value in last.items())


def _extends(run: Run, other: Run) -> bool:
    start = [(one.name, one.value) for one in run.given[: len(other.given)]]
    return start == [(one.name, one.value) for one in other.given]
