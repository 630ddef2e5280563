"""What a generator may draw: what the engine supports, less what the user holds fixed."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from slotsim.scenarios.generate.geometry import Geometry
from slotsim.scenarios.latencies import Lane
from slotsim.scenarios.settings import CONFIG_TYPES

CLIENT_EVENTS = frozenset({"submit", "abort", "open", "close", "flush", "pause", "resume"})


class Space(Struct, frozen=True, kw_only=True):
    """The default events and keys are those that every engine of ours takes."""

    geometry: Geometry = Geometry()
    events: frozenset[str] = CLIENT_EVENTS | {"refuse", "evict", "retract"}
    options: frozenset[str] = frozenset()
    """Those of `options.OPTIONS` that clients may send."""
    refusal_exits: tuple[str, ...] = ("budget",)
    keys: frozenset[str] = frozenset({"model", "sliding_window", "accept", *CONFIG_TYPES})
    tree_cores: tuple[str, ...] = ("python",)
    lanes: tuple[Lane, ...] = ("forward",)
    held: Mapping[str, Any] = {}
    """Keys of `[sim]` and `[config]` that every scenario has."""
    absent: frozenset[str] = frozenset()
    """Keys that no scenario has, such as those that a log shows to be unset."""
    favoured: frozenset[str] = frozenset()
    """Features that most scenarios should have, such as the events that a log shows."""
    is_spare: bool = False
    """No optional setting is drawn but the favoured ones, so that these are tested alone."""
    prefix_hit_percent: int = 75
    """How many prompts start with an earlier one."""
    longest_prompt: int | None = None
    """By default, a few of the configuration's widest boundaries."""
