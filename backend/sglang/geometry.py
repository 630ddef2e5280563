"""SGLang's geometry: that of the shared settings, and its own scheduling and eviction policies."""

import functools
from collections.abc import Iterator, Mapping, Set
from typing import Any

from msgspec.structs import replace

from slotsim.backend.sglang import features, split, tuning
from slotsim.backend.sglang.features import sessions
from slotsim.backend.sglang.features.speculation import has_draft_model
from slotsim.backend.shared import draws, geometry, pairs
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.generate.geometry import Shape
from slotsim.scenarios.settings import AUTO, Config, Sim, pools_of

_MODELS = (*draws.MODELS, "mla", *("swa+mamba", "mla+mamba") * 3)
_RETIMING = {
    "prefill_max_requests": (1, 2),
    "schedule_policy": ("fcfs", "lpm", "lof"),
    "radix_eviction_policy": ("lru", "lfu"),
    "schedule_conservativeness": (0.0, 1.0),
}


def _draw_policies(draft: Draft) -> None:
    if not draft.values.get("enable_priority_scheduling"):
        draft.sometimes("schedule_policy", 20, ("lpm",))
    draft.sometimes("schedule_conservativeness", 35, (0.0,))
    draft.sometimes("radix_eviction_policy", 8, ("lfu",))
    draft.sometimes("prefill_max_requests", 5, (1, 2))
    _draw_sizing(draft)
    features.draw(draft)


def _draw_sizing(draft: Draft) -> None:
    """Most servers leave the sizes to SGLang, which then takes other paths to them."""
    pools = pools_of(draft.values.get("model", "mamba"))
    draft.sometimes("max_running_requests", 30, (AUTO,))
    if "mamba" in pools:
        is_auto = draft.values.get("max_running_requests") == AUTO
        draft.sometimes("max_mamba_cache_size", 50 if is_auto else 10, (AUTO,))
    else:
        # Without a tree, a number of requests sizes the window's pool, and else the ratio does.
        draft.sometimes("disable_radix_cache", 8)
    if "swa" in pools:
        draft.sometimes("swa_full_tokens_ratio", 20, (0.25, 0.1))


def _shape(sim: Sim, config: Config) -> Shape:
    shape = geometry.shape(sim, config)
    return replace(shape, favoured=sessions.favoured(config))


def _tighter(sim: Sim, config: Config, held: Set[str]) -> Iterator[Config]:
    yield from geometry.tighter(sim, config, held)
    for key in ("dcp_size", "tp_size"):
        if key not in held and int(config.get(key, 1)) > 2:
            yield config | {key: int(config[key]) // 2}


def _go_together(values: Mapping[str, Any]) -> bool:
    # The shared rule against mixed chunks is for n-gram drafts. A draft model allows them.
    plain = {**values, "enable_mixed_chunk": False} if has_draft_model(values) else values
    return geometry.GEOMETRY.go_together(plain) and _starts(values)


def _starts(values: Mapping[str, Any]) -> bool:
    lacks_tree = values.get("tree_core") == "rust" and values.get("disable_radix_cache")
    return not lacks_tree and features.go_together(values)


def _draw(draft: Draft) -> None:
    if draft.values.get("disaggregated"):
        split.draw(draft, _draw_one)
    else:
        _draw_one(draft)


def _draw_one(draft: Draft) -> None:
    draft.go_together = _starts
    features.draw_first(draft)
    draws.draw(draft, models=_MODELS, policies=_draw_policies)
    features.draw_last(draft)


_OF_ONE = replace(
    geometry.GEOMETRY,
    draw=_draw,
    tune=tuning.draw,
    shape=_shape,
    complete=features.complete,
    tighter=_tighter,
    go_together=_go_together,
    themes={**geometry.GEOMETRY.themes, **features.themes(), **split.THEMES, **tuning.THEMES},
    retimed=functools.partial(geometry.retimed, policies=_RETIMING),
    two_server_keys=split.OWN_KEYS,
)
GEOMETRY = pairs.for_two_servers(_OF_ONE, suits=split.suits, agreed=split.AGREED, lacks=split.LACKS)
