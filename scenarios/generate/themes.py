"""Read from the words in some code which features it serves, and lean the draws towards them.

Feedback can only vary a scenario that has come near a changed line. A line behind a feature that
few draws switch on needs this to get a first one there.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.space import Space


class _Theme(Struct, frozen=True):
    words: str
    """A pattern, in text whose words are split apart and in lower case."""
    settings: Mapping[str, Sequence[Any]] = {}
    events: tuple[str, ...] = ()


_MAMBA = {"model": ("mamba",)}
_DRAFTS, _MIXED = "speculative_num_draft_tokens", "enable_mixed_chunk"
_STRATEGY = "mamba_radix_cache_strategy"
_THEMES = {
    "speculation": _Theme(r"spec\b|speculat|draft|verify|overshoot|accept", {_DRAFTS: (4, 2, 3)}),
    "lazy": _Theme("lazy", _MAMBA | {_STRATEGY: ("extra_buffer_lazy",)}),
    "tracking": _Theme(
        "ping pong|track|extra buffer", _MAMBA | {_STRATEGY: ("extra_buffer", "extra_buffer_lazy")}
    ),
    "int8": _Theme("int8|quantiz", _MAMBA | {"enable_int8_mamba_checkpoint": (True,)}),
    "states": _Theme("mamba|state slot|cow", _MAMBA),
    "window": _Theme("swa|window", {"model": ("swa",)}),
    "sessions": _Theme("session", {"enable_streaming_session": (True,)}, ("open",)),
    "priority": _Theme("priority|preempt", {"enable_priority_scheduling": (True,)}),
    "mixed": _Theme("mix", {_MIXED: (True,)}),
    "pages": _Theme("page", {"page_size": (4, 16, 64)}),
    "queue": _Theme("max queued", {"max_queued_requests": (1, 2)}),
    "abort": _Theme("abort", events=("abort",)),
    "retraction": _Theme("retract", events=("retract", "pause")),
    "pause": _Theme("pause", events=("pause",)),
    "eviction": _Theme("evict", events=("evict",)),
    "refusal": _Theme("unadmitted|refus|no token|budget", events=("refuse",)),
    "flush": _Theme("flush|reset", events=("flush",)),
}


def themes_in(code: str) -> list[str]:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", code).lower()
    return [name for name, theme in _THEMES.items() if re.search(rf"\b({theme.words})", words)]


def leaning(dice: Dice, space: Space, percents: Mapping[str, int]) -> Space:
    """The space with some of these themes switched on, each so many times in 100."""
    held, favoured = dict(space.held), set(space.favoured)
    chosen = [name for name in _THEMES if name in percents and dice.chance(percents[name])]
    while chosen:  # In any order, so that no theme always wins a conflict.
        theme = _THEMES[chosen.pop(dice.below(len(chosen)))]
        drawn = {key: dice.pick(choices) for key, choices in theme.settings.items()}
        if drawn.keys() <= space.keys and _can_join(held, drawn):
            held |= drawn
            favoured.update(theme.events)
    return replace(space, held=held, favoured=frozenset(favoured))


def _can_join(held: Mapping[str, Any], drawn: Mapping[str, Any]) -> bool:
    both = {**drawn, **held}
    is_mamba = any("mamba" in key for key in both)
    return (
        all(both[key] == value for key, value in drawn.items())
        and not (both.get(_DRAFTS) and both.get(_MIXED))
        and not (is_mamba and both.get("model", "mamba") != "mamba")
        and not (both.get(_STRATEGY) == "no_buffer" and both.get("page_size", 1) != 1)
        and not (
            both.get(_STRATEGY) == "extra_buffer_lazy" and both.get("disable_overlap_schedule")
        )
    )
