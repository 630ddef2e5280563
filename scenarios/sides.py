"""The two servers of a disaggregated scenario, and what is meant for only one of them.

`[config]` stays one flat mapping, in which a key of `[config.decode]` is `decode.KEY`.

>>> config_of({"page_size": 4, "max_total_tokens": 256, "decode.max_total_tokens": 64}, "decode")
{'page_size': 4, 'max_total_tokens': 64}
"""

from collections.abc import Mapping
from typing import TypeVar

from slotsim.scenarios.events import SIDES, Event, Fail, Side

Setting = TypeVar("Setting")


def split_key(key: str) -> tuple[Side | None, str]:
    """The one server that a key of `[config]` is for, if any, and the engine's name for it."""
    table, dot, name = key.partition(".")
    return next(((side, name) for side in SIDES if dot and side == table), (None, key))


def place_of(key: str) -> tuple[str, ...]:
    """Where a file has this key of `[config]`, for an error."""
    side, name = split_key(key)
    return ("config", name) if side is None else ("config", side, name)


def config_of(config: Mapping[str, Setting], side: Side | None) -> dict[str, Setting]:
    """What this server starts with, under the engine's names. With None, what both share."""
    keys = [(*split_key(key), value) for key, value in config.items()]
    shared = {name: value for of, name, value in keys if of is None}
    return shared | {name: value for of, name, value in keys if of == side}


def joined(prefill: Mapping[str, Setting], decode: Mapping[str, Setting]) -> dict[str, Setting]:
    """One `[config]` from each server's. What they agree on is said once."""
    shared = {key: value for key, value in prefill.items() if decode.get(key) == value}
    return shared | {
        f"{side}.{key}": value
        for side, own in zip(SIDES, (prefill, decode), strict=True)
        for key, value in own.items()
        if key not in shared
    }


def needs_two_servers(event: Event) -> bool:
    is_wires = isinstance(event, Fail) and not event.is_stores
    return is_wires or getattr(event, "side", None) is not None
