"""Streaming sessions, which keep a request's slots from one turn of a conversation to the next."""

from collections.abc import Mapping
from typing import Any

from slotsim.scenarios.generate.draft import Draft

AWARE = "enable_session_radix_cache"
"""The tree evicts an open session's prefixes last."""
SETTINGS: dict[str, Any] = {AWARE: bool}


def go_together(values: Mapping[str, Any]) -> bool:
    others = ("compare_cores", "disable_radix_cache", "enable_unified_memory", "disaggregated")
    is_barred = values.get("tree_core") == "rust" or any(map(values.get, others))
    return not (values.get(AWARE) and is_barred)


def draw_last(draft: Draft) -> None:
    draft.sometimes(AWARE, 8)


def favoured(config: Mapping[str, Any]) -> frozenset[str]:
    """The tree takes references only for plain sessions."""
    return frozenset({"streaming=false"} if config.get(AWARE) else ())
