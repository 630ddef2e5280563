"""What an engine's parser takes, over all its releases, and what it makes of a flag or a value."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from slotsim.scenarios.settings import Value


class Flag(NamedTuple):
    name: str
    """The argument that it sets."""
    takes: str
    """How many values, as argparse's `nargs`."""
    reads: str
    """A type, `|one|of|these`, `=constant` or `ignored`."""


class Parser:
    def __init__(self, table: str, types: Mapping[str, Callable[[str], Value]]) -> None:
        """Each line of the table is `FIRST-LAST spelling name takes reads`, with releases."""
        self._types = {"int": int, "float": float, "text": str, **types}
        self.meanings = functools.lru_cache(1024)(self._meanings)
        self._flags: dict[str, list[Flag]] = defaultdict(list)
        spans: dict[tuple[str, ...], list[str]] = defaultdict(list)
        rows = sorted(map(str.split, table.splitlines()), key=lambda row: _numbers(row[0]))
        for releases, spelling, *flag in rows:
            self._flags[spelling].append(Flag(*flag))
            spans[tuple(releases.split("-"))].append(spelling)
        releases_in_order = sorted({end for span in spans for end in span}, key=_numbers)
        self._releases = [
            [one for span, own in spans.items() if _is_within(release, span) for one in own]
            for release in releases_in_order
        ]

    def knows(self, spelling: str) -> bool:
        return spelling in self._flags

    def _meanings(self, spelling: str) -> list[Flag]:
        """As in argparse, a flag may be cut short while only one begins so.

        The server did start, so a release to which the short form is ambiguous was not its own.
        More than one name in the answer means that it is ambiguous, or for a whole flag, that it
        was renamed. The newest meaning is the last.
        """
        if self.knows(spelling):
            return self._flags[spelling]
        each = [
            [flag for one in spellings if one.startswith(spelling) for flag in self._flags[one]]
            for spellings in self._releases
        ]
        clear = [flags for flags in each if len({flag.name for flag in flags}) == 1]
        return list(dict.fromkeys(flag for flags in clear or each for flag in flags))

    def value(self, flags: list[Flag], text: str) -> Value | None:
        """None if no release takes this text for the flag."""
        for flag in flags:
            if flag.reads.startswith("|"):
                if text and text in flag.reads.split("|"):
                    return text
            elif flag.reads in self._types:
                try:
                    return self._types[flag.reads](text)
                except ValueError:
                    continue
        return None


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)]


def _is_within(release: str, span: tuple[str, ...]) -> bool:
    return _numbers(span[0]) <= _numbers(release) <= _numbers(span[1])
