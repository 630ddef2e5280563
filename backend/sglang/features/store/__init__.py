"""The host cache's storage tier: SGLang's own threads, over a store of ours in memory."""

from collections.abc import Mapping
from typing import Any, Literal

from slotsim.backend.shared.tiers import PREFETCH_POLICY, WRITE_POLICY
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.setting_types import Count

RETRY_INTERVAL = "hicache_storage_prefetch_retry_poll_interval"
RETRIES = "hicache_storage_prefetch_retry_max_attempts"
MODE, BUFFER_ONLY = "hicache_host_memory_mode", "buffer_only"

SETTINGS: dict[str, Any] = {
    PREFETCH_POLICY: Literal["timeout", "wait_complete", "best_effort"],
    RETRY_INTERVAL: Count,
    RETRIES: Count,
    MODE: Literal["cache", "buffer_only"],
}


def go_together(values: Mapping[str, Any]) -> bool:
    """Of the zero-copy stores, SGLang lets only Mooncake share out its pages among ranks."""
    is_staged = values.get(MODE) == BUFFER_ONLY
    if is_staged and (values.get(WRITE_POLICY) == "write_back" or values.get("disaggregated")):
        return False
    return not ((values.get("store_zero_copy") or is_staged) and values.get("dcp_size", 1) > 1)


def draw_first(draft: Draft) -> None:
    if draft.values.get(MODE) == BUFFER_ONLY:
        draft.set("store", lambda: True)


def draw_last(draft: Draft) -> None:
    values = draft.values
    if not values.get("store"):
        return
    # At SGLang's own interval, a drawn request seldom waits long enough to ask again.
    draft.sometimes(RETRY_INTERVAL, 30, (1, 2))
    draft.sometimes(MODE, 40, (BUFFER_ONLY,))
    if values.get(MODE) == BUFFER_ONLY and "max_total_tokens" in values:
        # A prefetch may pin only what the pool has beyond the longest request.
        draft.sometimes("context_length", 60, (values["max_total_tokens"] * 3 // 4,))
