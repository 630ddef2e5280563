"""How much of the engine's ownership code a search has run, in words, as JSON and as source."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from slotsim.reports.console import count
from slotsim.sim.reach.records import GiveBack, Reach

_LINES_BEFORE, _LINES_AFTER = 6, 1


class Line(NamedTuple):
    number: int | None
    """None where lines are left out."""
    text: str = ""
    give_back: GiveBack | None = None


class Listing(NamedTuple):
    """One file's give-backs that never ran, each among the lines that lead to it."""

    file: str
    total: int
    unreached: int
    features: list[str]
    missed: int
    lines: list[Line]


def reach_line(reach: Reach) -> str:
    return reach_words(reach_json(reach)["code"])


def reach_words(code: Mapping[str, Any]) -> str:
    """From the JSON, which is all that the GitHub Action has."""
    lines = f"{code['reached']:,} of {count(code['total'], 'line')} of ownership code"
    sites, behind = code["give_backs"], sum(map(len, code["behind"].values()))
    if not sites["total"]:
        return f"ran {lines}"
    ran = f"ran {sites['reached']:,} of {count(sites['total'], 'give-back')} and {lines}"
    return f"{ran}; {behind:,} of the give-backs need what slotsim lacks" if behind else ran


def reach_json(reach: Reach | None) -> dict[str, Any]:
    if reach is None:
        return {}
    total = len(reach.give_backs)
    return {
        "code": {
            "reached": reach.reached_lines,
            "total": reach.total_lines,
            "missed": [each.site for each in reach.missed],
            "give_backs": {"reached": total - len(reach.missed), "total": total},
            "behind": {
                feature: [each.site for each in sites] for feature, sites in by_feature(reach)
            },
        }
    }


def by_feature(reach: Reach) -> list[tuple[str, list[GiveBack]]]:
    """The features that slotsim lacks, those with the most give-backs first."""
    behind: dict[str, list[GiveBack]] = {}
    for each in reach.missed:
        if each.behind:
            behind.setdefault(each.behind, []).append(each)
    return sorted(behind.items(), key=lambda pair: -len(pair[1]))


def listings(reach: Reach) -> list[Listing]:
    """The files with the most that a longer search could still reach come first."""
    found = []
    for file, group in itertools.groupby(reach.give_backs, lambda each: each.file):
        sites = list(group)
        if missed := [each for each in sites if not each.has_run]:
            features = list(dict.fromkeys(each.behind for each in missed if each.behind))
            unreached = sum(not each.behind for each in missed)
            lines = list(_lines(reach.texts[file].split("\n"), sites))
            found.append(Listing(file, len(sites), unreached, features, len(missed), lines))
    return sorted(found, key=lambda each: (-each.unreached, -each.missed))


def _lines(text: Sequence[str], sites: Sequence[GiveBack]) -> Iterator[Line]:
    marked = {at: each for each in sites for at in range(each.line, each.last_line + 1)}
    shown: set[int] = set()
    for each in (each for each in sites if not each.has_run):
        first = max(each.line - _LINES_BEFORE, each.function_line)
        shown |= {each.function_line, *range(first, each.last_line + _LINES_AFTER + 1)}
    numbers = sorted(at for at in shown if at <= len(text))
    for before, at in zip([None, *numbers], numbers, strict=False):
        if before not in (None, at - 1):
            yield Line(None)
        yield Line(at, text[at - 1], marked.get(at))
