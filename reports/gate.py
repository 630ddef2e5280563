"""What every report says of the base, the changed lines and the known faults."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

import msgspec

from slotsim.backend.probes import Statement
from slotsim.invariants.violation import ranges
from slotsim.reports.console import count
from slotsim.sim.gate.comparison import Comparison, NewTerm, Side
from slotsim.sim.novelty.listing import Listing
from slotsim.sim.results import Finding

FILES_SHOWN = 8

ONLY_LISTED = (
    "Every finding here is a known fault of the published releases. Add --allow-known to pass "
    "over those, or --base REF to fail only on what your change broke."
)
MAY_HAVE_MORE = (
    "The search stopped at its first finding, and a change of this size often has several. "
    "Add --keep-going to get all that it finds in its time."
)


def caveats(comparison: Comparison | None, ran: Collection[Statement], refused: int = 0) -> str:
    """What has to stand beside the word "pass", such as `, but 4 of 11 changed lines never ran`."""
    if comparison is None:
        return ""
    missed, doubts = comparison.missed(ran), []
    if missed:
        doubts.append(
            f"{len(missed):,} of {count(len(comparison.lines), 'changed line')} never ran"
        )
    if refused:
        doubts.append(
            f"it refuses at least {count(refused, 'configuration')} that the base starts with"
        )
    if comparison.uncompared:
        doubts.append(f"{count(len(comparison.uncompared), 'changed file')} could not be compared")
    if comparison.is_same:
        doubts.append("the engine is the same as its base")
    return f", but {' and '.join(doubts)}" if doubts else ""


def sides_text(comparison: Comparison) -> str:
    return f"change {_side(comparison.change)}, base {_side(comparison.base)}"


def reach_text(comparison: Comparison, ran: Collection[Statement]) -> str:
    total = len(comparison.lines)
    if not total:
        return "no line of ownership code is changed"
    return f"{total - len(comparison.missed(ran)):,} of {count(total, 'changed line')} ran"


def comparison_warnings(comparison: Comparison, ran: Collection[Statement]) -> list[str]:
    by_file = itertools.groupby(comparison.missed(ran), key=lambda line: line.file)
    missed = [
        f"{file}:{ranges(sorted(each.line for each in lines), 12)}" for file, lines in by_file
    ]
    warnings = [f"never ran: {place}" for place in _first(missed)]
    warnings += _first([*map(_never_decided, comparison.undecided(ran))], "undecided term")
    for label, files in (
        ("changed, but its lines are not followed", comparison.unwatched),
        ("not compared, since both sides use this checkout's", comparison.uncompared),
    ):
        warnings += [f"{label}: {', '.join(_first(files))}"] * bool(files)
    return warnings


def _never_decided(term: NewTerm) -> str:
    truth = str(term.decides_if).lower()
    return f"never made a difference: {term.at} ran, but `{term.text}` was never {truth} there"


def listing_warnings(listing: Listing) -> list[str]:
    return [
        *(f"fixed: {name}, whose witness passes now" for name in listing.fixed),
        *(
            f"not recognised: {name}, whose witness fails, but no longer passes its own test"
            for name in listing.unrecognised
        ),
        *(
            f"never matches here: a known entry with the pool {pool!r}, which this engine lacks"
            for pool in listing.foreign_pools
        ),
    ]


def hidden_warning(finding: Finding) -> str:
    """For a finding that is excused only by its four keys."""
    this = (
        f"the known fault {finding.name}" if finding.name else "a finding that is no listed fault"
    )
    return (
        f"a known entry with no test hides {this}, and would hide any new "
        f"{cause_text(finding)}. Use --base or --allow-known, or give it a witness and a test "
        "with `slotsim known add --cure`."
    )


def cause_text(finding: Finding) -> str:
    kind, pool, station, function = finding.cause
    words = (kind, pool and f"({pool})", station and f"at {station}", function and f"in {function}")
    return " ".join(filter(None, (*words, finding.server and f"on {finding.server}")))


def title_of(finding: Finding) -> str:
    return f"{finding.name}: {cause_text(finding)}" if finding.name else cause_text(finding)


def comparison_json(comparison: Comparison | None, ran: Collection[Statement]) -> dict[str, Any]:
    if comparison is None:
        return {}
    lines = {"reached": True, "missed": False}
    return {
        "base": msgspec.to_builtins(comparison.base),
        "change": msgspec.to_builtins(comparison.change),
        "changed_lines": {
            key: [str(line) for line in comparison.lines if (line.statement in ran) == has_run]
            for key, has_run in lines.items()
        },
        "undecided_terms": [
            {"site": str(term.at), "term": term.text} for term in comparison.undecided(ran)
        ],
        "unwatched_files": comparison.unwatched,
        "uncompared_files": comparison.uncompared,
    }


def _side(side: Side) -> str:
    commit = f" at {side.commit[:12]}" if side.commit else ""
    return f"{side.name}{commit}{' with uncommitted edits' * side.edited}"


def _first(items: Sequence[str], noun: str = "file") -> list[str]:
    more = len(items) - FILES_SHOWN
    return [*items[:FILES_SHOWN], *[f"{count(more, f'more {noun}')} (see --json)"] * (more > 0)]
