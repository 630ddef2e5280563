"""vLLM's geometry: the boundaries at which traffic is aimed, and a configuration's neighbours."""

from collections.abc import Iterator, Mapping, Set
from typing import Any

from slotsim.backend.vllm import draws
from slotsim.backend.vllm.settings import (
    ASYNC,
    BATCH,
    BLOCK,
    BLOCKS,
    CHUNKS,
    DRAFTS,
    HOST_BLOCKS,
    LENGTH,
    MATCH_UNIT,
    REQUESTS,
    RETENTION,
    SIZED_BY,
)
from slotsim.backend.vllm.translation import (
    blocks_for,
    complete,
    connector_of,
    implied,
    layers_of,
    longest_in,
)
from slotsim.scenarios.generate.geometry import Geometry, Shape
from slotsim.scenarios.settings import Config, Sim, Value
from slotsim.scenarios.simpler import lower


def shape(sim: Sim, config: Config) -> Shape:
    block = int(config[BLOCK])
    others = (config.get(MATCH_UNIT), config.get(RETENTION), config.get(draws.LONG_PREFILL))
    window = (sim.sliding_window,) * ("swa" in sim.pools)
    has_host = connector_of(sim, config) is not None
    return Shape(
        pool_tokens=int(config[LENGTH]),
        page_tokens=block,
        chunk_tokens=int(config[BATCH]) if config[CHUNKS] else 0,
        boundaries=(block, 4 * block, *window, *(int(each) for each in others if each)),
        running_requests=int(config[REQUESTS]),
        drafts=int(config[DRAFTS]) + 1 if DRAFTS in config else 0,
        has_priorities=config.get("scheduling_policy") == "priority",
        host_tokens=has_host
        * max(int(config.get(HOST_BLOCKS, 0)) // len(layers_of(sim)), 1)
        * block,
        writes_on_hit=int(config.get("store_threshold", 0)) > 1,
        writes_on_eviction=bool(config.get("lazy_offload")),
    )


def tighter(sim: Sim, config: Config, held: Set[str]) -> Iterator[Config]:
    full, fixed = complete(sim, config), _fixed(config, held)
    if BLOCKS not in fixed:
        yield config | {BLOCKS: blocks_for(sim, full, int(full[LENGTH]))}
        for fewer in lower(int(full[BLOCKS])) if LENGTH not in fixed else ():
            if (length := longest_in(sim, full, fewer)) > int(full[BLOCK]):
                yield config | {BLOCKS: fewer, LENGTH: min(length, int(full[LENGTH]))}
    for key in (REQUESTS, DRAFTS, HOST_BLOCKS):
        if key in config and key not in fixed:
            yield from (config | {key: less} for less in lower(int(config[key])))


def for_model(sim: Sim, config: Mapping[str, Value]) -> Config:
    unread = draws.OF_STATES * ("mamba" not in sim.pools) + (RETENTION,) * (len(sim.pools) == 1)
    return {key: value for key, value in config.items() if key not in unread}


def retimed(sim: Sim, config: Config, held: Set[str]) -> Iterator[Config]:
    full, fixed = complete(sim, config), _fixed(config, held)
    batch, running, block = int(full[BATCH]), int(full[REQUESTS]), int(full[BLOCK])
    batches = (batch // 2, batch * 2, batch - 1, batch + 1, batch + block) * bool(full[CHUNKS])
    choices: dict[str, Any] = {
        ASYNC: (not full[ASYNC],),
        BATCH: [each for each in batches if each >= max(block, running)],
        REQUESTS: [each for each in (running - 1, running + 1) if 1 <= each <= batch],
    }
    for key, values in choices.items():
        yield from (config | {key: value} for value in values if key not in fixed)


def _fixed(config: Config, held: Set[str]) -> set[str]:
    """The arguments that the user holds, or that the file gives under another name."""
    by_tokens = (BLOCKS, LENGTH) * ("max_total_tokens" in config)
    return {*held, *by_tokens, *(key for key, _ in implied(config).values())}


def displaced(config: Config, held: Mapping[str, Any]) -> Iterator[str]:
    """Two keys that size one pool go together, but neither does with the pool's own argument."""
    own, theirs = (
        {key: implied(each).get(key, (key,))[0] for key in each} for each in (config, held)
    )
    taken = {*theirs.values(), *(SIZED_BY[key] for key in held if key in SIZED_BY)}
    for key in config.keys() - held.keys():
        if own[key] in taken or SIZED_BY.get(key) in held:
            yield key


GEOMETRY = Geometry(
    draw=draws.draw,
    tune=draws.tune,
    complete=complete,
    shape=shape,
    sizes=(BLOCK, BLOCKS),
    tighter=tighter,
    for_model=for_model,
    retimed=retimed,
    aimed_at=(BLOCK, LENGTH, "scheduling_policy"),
    themes=draws.THEMES,
    go_together=draws.go_together,
    displaced=displaced,
)
