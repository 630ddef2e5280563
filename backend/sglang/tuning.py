"""The arguments that few servers set, and that change only an order, a delay or a limit."""

from slotsim.backend.sglang.features.mamba import NO_TRACKING
from slotsim.backend.sglang.features.sessions import AWARE
from slotsim.backend.sglang.features.speculation import ALGORITHM, TOKENS
from slotsim.backend.sglang.features.store import RETRIES
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.generate.geometry import Theme
from slotsim.scenarios.settings import AUTO, pools_of

_PRIORITIES, _INTERVAL = "enable_priority_scheduling", "prefill_decode_interval"
_AGING, _SHORTEST = "shortest_prefill_aging_factor", "shortest-prefill-first"
_MAY_LACK_TREE = ("disable_radix_cache", "disaggregated")

THEMES = {
    "delayed prefill": Theme("min free slots", {"min_free_slots_delay": (2,)}),
    "decode interval": Theme("prefill decode interval", {_INTERVAL: (1, 3)}),
    "retraction policy": Theme(
        "retraction policy", {_PRIORITIES: (True,), "retraction_policy": ("priority",)}
    ),
}


def draw(draft: Draft) -> None:
    # The newer policies came in the same release as this argument.
    has_newer = draft.can_draw(_AGING) or _AGING in draft.values
    _draw_order(draft, has_newer=has_newer)
    _draw_batches(draft)
    _draw_cache(draft, has_newer=has_newer)


def _draw_order(draft: Draft, *, has_newer: bool) -> None:
    values = draft.values
    has_priorities = values.get(_PRIORITIES)
    policies = ["lof", *(["lpm"] * has_newer if has_priorities else ["dfs-weight"])]
    if has_newer and not any(map(values.get, _MAY_LACK_TREE)):
        policies.append(_SHORTEST)
    draft.sometimes("schedule_policy", 4, policies)
    if values.get("schedule_policy") == _SHORTEST:
        draft.sometimes(_AGING, 50, (1.0,))
    if has_priorities:
        draft.sometimes("retraction_policy", 20, ("priority",))
        draft.sometimes("priority_scheduling_preemption_threshold", 10, (0, 30))
        draft.sometimes("schedule_low_priority_values_first", 10)
        draft.sometimes("disable_priority_preemption", 5)


def _draw_batches(draft: Draft) -> None:
    draft.sometimes("max_prefill_tokens", 2, (64,))
    draft.sometimes("min_free_slots_delay", 3, (2,))
    draft.sometimes(_INTERVAL, 3, (1, 3))
    if draft.values.get(_INTERVAL):
        draft.sometimes("prefill_decode_interval_min_bs", 30, (2,))


def _draw_cache(draft: Draft, *, has_newer: bool) -> None:
    values, pools = draft.values, pools_of(draft.values.get("model", "mamba"))
    policies = ["slru", "priority"]
    if has_newer and "mamba" in pools and not values.get(AWARE):
        policies.append("state_cost")
    if has_newer and "swa" in pools and values.get("enable_unified_memory"):
        policies.append("joint_lru")
    draft.sometimes("radix_eviction_policy", 4, policies)
    if "mamba" in pools and not any(map(values.get, (TOKENS, ALGORITHM, "disaggregated"))):
        draft.sometimes(NO_TRACKING, 2)
    states = values.get("max_mamba_cache_size", AUTO)
    if values.get("enable_int8_mamba_checkpoint") and states != AUTO:
        # Half the default. SGLang starts with any size, but asserts if all checkpoints are locked.
        draft.sometimes("int8_mamba_ckpt_size", 25, (states,))
    if values.get("store"):
        draft.sometimes(RETRIES, 10, (0, 1))
