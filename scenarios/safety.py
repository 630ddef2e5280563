"""Keep a stranger's scenario safe to run: it may not name a path, an address or code to load.

An engine's own arguments are held against its allow-list. These rules are for values, and for the
keys that no list can have: a fork's own, or a bare factory's.
"""

import re

from slotsim.errors import ScenarioError
from slotsim.scenarios.settings import Value
from slotsim.scenarios.sides import place_of, split_key

RELEASE = re.compile(r"[0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}(\.post[0-9]{1,4}|rc[0-9]{1,4})?")

_OUTSIDE = re.compile(
    r"(^|[_.])(paths?|dirs?|directory|folder|files?|filename|hosts?|addr|address|urls?|uri|endpoints?"
    r"|ip|ports?|socket|remote|code|plugins?|module|loader|hooks?|class|cls|template|config|custom"
    r"|storage|model|tokenizer|dump|export|key|secret|password)([_.]|$)"
)
_PLAIN_WORD = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")


def could_reach_out(key: str) -> bool:
    """Whether even a number or a switch by this name could be a port or a secret, or run code."""
    return _OUTSIDE.search(split_key(key)[1]) is not None


def check_value(key: str, value: Value) -> None:
    if isinstance(value, str) and not _PLAIN_WORD.fullmatch(value):
        raise ScenarioError(
            f"{key} is not a plain word, so it could name a path, an address or code to load. "
            "A scenario takes scheduling and cache arguments only, so remove it.",
            place_of(key),
        )


def check_backend(name: str) -> None:
    if not _PLAIN_WORD.fullmatch(name):
        raise ScenarioError(
            "a scenario cannot name code to load. Choose from the installed backends, "
            "and give module:factory with --backend.",
            ("replay", "backend"),
        )


def check_release(engine: str) -> None:
    if not RELEASE.fullmatch(engine):
        raise ScenarioError(
            'a scenario can name only a published release, such as "0.5.22". '
            "Give a path with --engine.",
            ("replay", "engine"),
        )
