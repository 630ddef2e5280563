"""Read from the words in some code which features it serves, and lean the draws towards them.

Feedback can only vary a scenario that has come near a changed line. A line behind a feature that
few draws switch on needs this to get a first one there.
"""

import math
import re
from collections.abc import Mapping

from msgspec.structs import replace

from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.geometry import Geometry, Theme
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.options import TIMEOUTS

_THEMES_AT_ONCE, _MOST_PERCENT = 4, 50
_OF_EVENTS = {
    "abort": Theme("abort", events=("abort",)),
    "abort of all": Theme("abort all", events=("abort_all",)),
    "prefill only": Theme("prefill only", events=("generate=0",)),
    "samples": Theme("parallel sampl", events=("n",)),
    "ignore_eos": Theme("ignore eos", events=("ignore_eos",)),
    "salt": Theme("salt", events=("cache_salt",)),
    "logprobs": Theme("logprob", events=("logprob_start",)),
    "skip_insert": Theme(r"skip (\w+ ){0,2}insert", events=("skip_insert",)),
    "plain sessions": Theme("non streaming|not (self )?streaming", events=("streaming=false",)),
    "timeouts": Theme(
        "timeout|timed out", dict.fromkeys(TIMEOUTS, (50.0, 5.0, 20.0)), ("timeout_ms",)
    ),
    "retraction": Theme("retract", events=("retract", "pause")),
    "pause": Theme("pause", events=("pause",)),
    "eviction": Theme("evict", events=("evict",)),
    "refusal": Theme("unadmitted|refus|no token|budget", events=("refuse",)),
    "flush": Theme("flush|reset", events=("flush",)),
}


def themes_in(code: str, geometry: Geometry) -> dict[str, int]:
    """Those that it speaks of, and how often."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", code).lower()
    themes = {**geometry.themes, **_OF_EVENTS}
    found = {name: re.findall(rf"\b({theme.words})", words) for name, theme in themes.items()}
    return {name: len(mentions) for name, mentions in found.items() if mentions}


def shares_in(code: str, geometry: Geometry) -> dict[str, int]:
    """Percents for code that speaks of nearly everything, by how much it says of each.

    With all of them on at once, the few features that go with every other would get all the runs.
    """
    counts = themes_in(code, geometry)
    each = 100 * _THEMES_AT_ONCE / max(sum(counts.values()), 1)
    return {name: min(math.ceil(each * count), _MOST_PERCENT) for name, count in counts.items()}


def leaning(dice: Dice, space: Space, percents: Mapping[str, int]) -> Space:
    """The space with some of these themes switched on, each so many times in 100."""
    themes = {**space.geometry.themes, **_OF_EVENTS}
    held, favoured = dict(space.held), set(space.favoured)
    chosen = [name for name in themes if name in percents and dice.chance(percents[name])]
    while chosen:  # In any order, so that no theme always wins a conflict.
        theme = themes[chosen.pop(dice.below(len(chosen)))]
        drawn = {key: dice.pick(choices) for key, choices in theme.settings.items()}
        both = drawn | held
        agree = all(both[key] == value for key, value in drawn.items())
        if drawn.keys() <= space.keys and agree and space.geometry.go_together(both):
            held |= drawn
            favoured.update(theme.events)
    return replace(space, held=held, favoured=frozenset(favoured))
