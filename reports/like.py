"""What `--like` held of its file, and what it left out and why."""

from typing import Any

import msgspec
from rich.console import Group
from rich.text import Text

from slotsim.reports.reading import format_settings, labelled, telling
from slotsim.sim.like.records import Like

_MOST_NAMED = 12


def show_like(like: Like) -> Group:
    return Group(*(labelled(label, words) for label, words in like_rows(like, _MOST_NAMED)), Text())


def like_rows(like: Like | None, most: int | None = None) -> list[tuple[str, str]]:
    """`most` limits the names under one reason, since a log has hundreds of arguments."""
    if like is None:
        return []
    held = telling(like.held)
    own = {key: held.pop(key) for key in sorted(like.engines_own)}
    usual = {key: value for key, value in like.at_default.items() if value is not False}
    rows = [
        ("like", f"{like.name}: model={held.pop('model', 'any')}, by {like.model_source}"),
        ("held", format_settings(held)),
        ("as by default", format_settings(usual)),
        ("left to the engine", format_settings(own)),
        ("scaled down", format_settings(like.scaled)),
    ]
    reasons: dict[str, list[str]] = {}
    for key, why in like.left_out.items():
        reasons.setdefault(why, []).append(key)
    for why, keys in reasons.items():
        rest = len(keys) - len(keys[:most])
        more = f" and {rest} more (see --json)" if rest else ""
        rows.append(("left out", f"{', '.join(keys[:most])}{more}: {why}"))
    rows += [("note", note) for note in like.notes]
    return [(label, words) for label, words in rows if words]


def like_json(like: Like | None) -> dict[str, Any]:
    if like is None:
        return {}
    document = {
        "file": like.name,
        "model": like.held.get("model"),
        "model_from": like.model_source,
        "held": msgspec.to_builtins(like.held),
        "at_default": like.at_default,
        "left_to_engine": sorted(like.engines_own),
        "scaled": like.scaled,
        "left_out": like.left_out,
        "notes": like.notes,
    }
    return {"like": document}
