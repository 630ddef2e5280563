"""Make the geometry of one server serve two, each with its own `[config]`."""

import functools
from collections.abc import Callable, Iterator, Mapping, Set
from typing import Any

from msgspec.structs import replace

from slotsim.scenarios.events import SIDES, Side
from slotsim.scenarios.generate.geometry import Geometry, Shape, Variants
from slotsim.scenarios.settings import Config, Sim, Value
from slotsim.scenarios.sides import config_of, joined

Rewrite = Callable[[Sim, Mapping[str, Value]], Config]
Suits = Callable[[Side, Mapping[str, Any]], bool]
"""Whether a search may give a server in this role these settings."""


def for_two_servers(
    one: Geometry, *, suits: Suits, agreed: Set[str], lacks: frozenset[str]
) -> Geometry:
    """Both must have the same `agreed` keys. They take none of the events and options `lacks`."""
    return replace(
        one,
        complete=functools.partial(_on_each, one.complete),
        for_model=functools.partial(_on_each, one.for_model),
        shape=functools.partial(_shape, one.shape, lacks),
        tighter=functools.partial(_variants, one.tighter, agreed),
        retimed=functools.partial(_variants, one.retimed, agreed),
        go_together=functools.partial(_go_together, one, suits),
    )


def _on_each(rewrite: Rewrite, sim: Sim, config: Mapping[str, Value]) -> Config:
    if not sim.disaggregated:
        return rewrite(sim, config)
    return joined(*(rewrite(sim, config_of(config, side)) for side in SIDES))


def _shape(
    shape: Callable[[Sim, Config], Shape], lacks: frozenset[str], sim: Sim, config: Config
) -> Shape:
    """A prompt must fit both. Chunks, prefixes and tiers are the prefill server's."""
    if not sim.disaggregated:
        return shape(sim, config)
    prefill, decode = (shape(sim, config_of(config, side)) for side in SIDES)
    return replace(
        prefill,
        pool_tokens=min(prefill.pool_tokens, decode.pool_tokens),
        decode_tokens=decode.pool_tokens,
        drafts=decode.drafts,
        lacks=lacks,
    )


def _variants(
    variants: Variants, agreed: Set[str], sim: Sim, config: Config, held: Set[str]
) -> Iterator[Config]:
    """One server changes at a time."""
    if not sim.disaggregated:
        yield from variants(sim, config, held)
        return
    configs = {side: config_of(config, side) for side in SIDES}
    kept = {key: value for key, value in config.items() if key in held}
    for side in SIDES:
        fixed = {*config_of(dict.fromkeys(held), side), *agreed}
        for changed in variants(sim, configs[side], fixed):
            if changed != configs[side]:
                yield joined(*(configs | {side: changed}).values()) | kept


def _go_together(one: Geometry, suits: Suits, values: Mapping[str, Any]) -> bool:
    if not values.get("disaggregated"):
        return one.go_together(values)
    own = {side: config_of(values, side) for side in SIDES}
    return all(one.go_together(own[side]) and suits(side, own[side]) for side in SIDES)
