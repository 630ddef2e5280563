"""Draw the settings of a prefill and a decode server: each as one server's, and then its role's."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from slotsim.backend.sglang.features.disaggregation import OFFLOAD, OPTIMISM, POLICY, RADIX, RESERVE
from slotsim.backend.sglang.features.speculation import (
    ALGORITHM,
    BRANCHES,
    STEPS,
    TOKENS,
    has_draft_model,
)
from slotsim.scenarios.events import SIDES, Side
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.generate.geometry import Theme
from slotsim.scenarios.settings import HOST_CACHE, pools_of
from slotsim.scenarios.sides import config_of, joined
from slotsim.scenarios.validate import SIM_KEYS

_BACKUP = "disaggregation_decode_retraction_backup"
_STRATEGY, _POOL = "mamba_radix_cache_strategy", "max_total_tokens"

OWN_KEYS = rf"disaggregation_.*|{RESERVE}|{OPTIMISM}"
"""The arguments that only two servers read."""
AGREED = frozenset(
    {"page_size", "mamba_track_interval", POLICY}
    | {"enable_priority_scheduling", ALGORITHM, STEPS, BRANCHES, TOKENS}
)
"""What fixes the layout of a write, or what a client may send."""
LACKS = frozenset({"open", "close", "n", "skip_insert", "streaming=false", "timeout_ms"})
_UNDRAWN = frozenset(
    {"enable_streaming_session", "enable_unified_memory", "dcp_size", "tp_size", "compare_cores"}
)
_TIERS = frozenset({HOST_CACHE, "store"})
_OF_TIERS = re.compile(r"hicache|^store|^prefetch_")
_TIERS_PERCENT = 30
"""How often prefill may draw them as one server does. Their traffic takes the wire's place."""
_OF_PREFILL = frozenset(
    {"chunked_prefill_size", "prefill_max_requests", "schedule_conservativeness"}
    | {"enable_mixed_chunk", "enable_int8_mamba_checkpoint"}
    | {"disable_radix_cache", HOST_CACHE, _STRATEGY}
)
"""A decode server runs no prefill, has a switch of its own for its tree, and cannot be lazy."""

THEMES = {
    "two servers": Theme(
        r"disagg|bootstrap|prealloc|mooncake|kv (sender|receiver|poll)|metadata buffer",
        {"disaggregated": (True,)},
    ),
    "decode radix": Theme(
        r"decode (enable )?radix|decode prefix", {"disaggregated": (True,), RADIX: (True,)}
    ),
    "optimistic prefill": Theme("optimistic prefill", {"disaggregated": (True,), OPTIMISM: (1, 2)}),
}


def suits(side: Side, values: Mapping[str, Any]) -> bool:
    if any(values.get(key) for key in _UNDRAWN):
        return False
    return side == "prefill" or not (
        values.get(_STRATEGY) == "extra_buffer_lazy"
        or any(values.get(key) for key in (*_TIERS, "enable_int8_mamba_checkpoint"))
        or (values.get(RADIX) and (_has_ngrams(values) or values.get("model") == "swa+mamba"))
    )


def _has_ngrams(values: Mapping[str, Any]) -> bool:
    return TOKENS in values and not has_draft_model(values)


def _has_one_pool(values: Mapping[str, Any]) -> bool:
    return len(pools_of(values.get("model", "mamba"))) == 1


def draw(draft: Draft, draw_one: Callable[[Draft], None]) -> None:
    held = {side: config_of(draft.values, side) for side in SIDES}
    agreed = {key: value for key, value in held["decode"].items() if key in AGREED}
    if held["decode"].get(OFFLOAD):
        agreed["store"] = True
    if held["decode"].get(HOST_CACHE) or held["decode"].get(RADIX):
        agreed |= _for_a_tree_on_decode(draft, held["decode"])
    prefill = _draw_prefill(draft, agreed | held["prefill"], held["decode"], draw_one)
    shared = AGREED.union(SIM_KEYS)
    agreed = {key: value for key, value in prefill.values.items() if key in shared}
    # The store is prefill's, so it is not to give decode a host cache.
    own = {HOST_CACHE: False} if agreed.get("store") else {}
    decode = draft.branch(agreed | own | held["decode"], without=_UNDRAWN | _OF_PREFILL | shared)
    _draw_decode(decode, draw_one, may_have_host=draft.can_draw(HOST_CACHE))
    has_a_cache = decode.values.get(RADIX) or prefill.values.get(HOST_CACHE)
    if _has_one_pool(prefill.values) and not has_a_cache:
        decode.values |= _draw_policy(prefill)
    # Where both are short, each holds the other back, and neither's pool is ever full.
    roomy = draft.dice.pick(({}, prefill.values, prefill.values, *[decode.values] * 3))
    if _POOL in roomy and _POOL not in held["prefill"] | held["decode"]:
        roomy[_POOL] *= 4
    _draw_timeouts(draft)
    draft.values = joined(prefill.values, decode.values) | draft.values
    draft.go_together = lambda values: prefill.go_together(config_of(values, "prefill"))


def _for_a_tree_on_decode(draft: Draft, held: Mapping[str, Any]) -> dict[str, Any]:
    """A model with which decode can have the tree, and the host cache, that are held."""
    if not draft.can_draw("model") or any("mamba" in key or "swa" in key for key in held):
        return {}
    others = () if held.get(HOST_CACHE) else ("swa", "mamba", "mla+mamba")
    return {"model": draft.dice.pick(("full", "mla", *others))}


def _draw_prefill(
    pair: Draft, held: dict[str, Any], decodes: Mapping[str, Any], draw_one: Callable[[Draft], None]
) -> Draft:
    dice, undrawn = pair.dice, set(_UNDRAWN)
    if decodes.get(HOST_CACHE) or decodes.get(RADIX):
        undrawn.add(TOKENS)  # They may turn out to be n-grams, which a tree on decode rules out.
    if not (any(map(_OF_TIERS.search, held)) or pair.wants(HOST_CACHE, _TIERS_PERCENT)):
        undrawn |= _TIERS
    if dice.chance(75):  # Left to SGLang it is never lazy, which older releases refuse here.
        undrawn.add(_STRATEGY)
    draft = pair.branch(held, without=undrawn)
    draw_one(draft)
    draft.sometimes(OPTIMISM, 50 if draft.values.get(HOST_CACHE) else 25, (1, 2))
    return draft


def _draw_decode(draft: Draft, draw_one: Callable[[Draft], None], *, may_have_host: bool) -> None:
    values = draft.values
    draw_one(draft)
    lacks_tree = values.get("disable_radix_cache") or values.get("model") == "swa+mamba"
    if not (lacks_tree or _has_ngrams(values)):
        percent = 50 if _has_one_pool(values) else 30
        draft.sometimes(RADIX, 100 if values.get(HOST_CACHE) else percent)
    if values.get(RADIX):
        is_free = may_have_host and HOST_CACHE not in values
        if is_free and _has_one_pool(values) and draft.dice.chance(40):
            values[HOST_CACHE] = True
        draft.sometimes("disaggregation_decode_radix_cache_prompt_only", 20)
    # At SGLang's own reserve, a small pool admits nothing. With little, it has to retract.
    draft.choose(RESERVE, (4, 1, 2, 16))
    draft.sometimes("disaggregation_decode_extra_slots", 25, (0, 1))
    draft.sometimes("disaggregation_decode_polling_interval", 10, (2, 4))
    draft.sometimes("disaggregation_decode_first_token_stream", 15, ("admission",))
    draft.sometimes(_BACKUP, 25, ("cpu_tensor",))
    if values.get("store") and _has_one_pool(values) and not values.get(HOST_CACHE):
        draft.sometimes(OFFLOAD, 60)


def _draw_policy(prefill: Draft) -> dict[str, Any]:
    prefill.sometimes(POLICY, 15, ("prefill_complete",))
    return {POLICY: prefill.values[POLICY]} if POLICY in prefill.values else {}


def _draw_timeouts(draft: Draft) -> None:
    """Short ones end a wait while other requests are still at work."""
    draft.sometimes("bootstrap_timeout_ms", 50, (1000.0, 1000.0, 5000.0))
    draft.sometimes("transfer_timeout_ms", 50, (1000.0, 1000.0, 5000.0))
    draft.sometimes("release_timeout_ms", 10, (1000.0, 100.0))
    draft.sometimes("deferred_release", 20)
