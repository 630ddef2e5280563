"""A model like Unlimited-OCR: every layer reads the whole prompt, and only a window of the answer.

SGLang gives it one pool, and a tree that caches only prompts.
"""

from collections.abc import Mapping
from typing import Any

from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.settings import HOST_CACHE

SWITCH = "output_window"
_NOT_WITH = (
    *(HOST_CACHE, "store", "disaggregated", "compare_cores", "enable_mixed_chunk"),
    *("speculative_algorithm", "speculative_num_draft_tokens", "enable_unified_memory"),
    *("enable_streaming_session", "enable_session_radix_cache"),
)
_ONLY_WITH = {"model": "full", "page_size": 1, "dcp_size": 1, "tree_core": "python"}


def clash(values: Mapping[str, Any]) -> str | None:
    """A setting that it cannot run with, in words."""
    if not values.get(SWITCH):
        return None
    found = [f"no {key}" for key in _NOT_WITH if values.get(key)]
    found += [f"{k} = {only}" for k, only in _ONLY_WITH.items() if values.get(k, only) != only]
    return next(iter(found), None)


def go_together(values: Mapping[str, Any]) -> bool:
    return clash(values) is None


def draw(draft: Draft) -> None:
    if draft.values.get("model") == "full":
        draft.sometimes(SWITCH, 60)


def draw_last(draft: Draft) -> None:
    """At SGLang's own interval, a decode frees nothing within the length of a drawn answer."""
    if draft.values.get(SWITCH):
        draft.choose("sliding_window", (4, 2, 8))
        draft.choose("window_free_interval", (1, 4))
