"""The host cache's storage tier: SGLang's own threads, over a store of ours in memory."""

from collections.abc import Mapping
from typing import Any, Literal

from slotsim.backend.shared.tiers import PREFETCH_POLICY
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.setting_types import Count

RETRY_INTERVAL = "hicache_storage_prefetch_retry_poll_interval"
RETRIES = "hicache_storage_prefetch_retry_max_attempts"

SETTINGS: dict[str, Any] = {
    PREFETCH_POLICY: Literal["timeout", "wait_complete", "best_effort"],
    RETRY_INTERVAL: Count,
    RETRIES: Count,
}


def go_together(values: Mapping[str, Any]) -> bool:
    """Of the zero-copy stores, SGLang lets only Mooncake share out its pages among ranks."""
    return not (values.get("store_zero_copy") and values.get("dcp_size", 1) > 1)


def draw_last(draft: Draft) -> None:
    """At SGLang's own interval, a drawn request seldom waits long enough to ask again."""
    if draft.values.get("store"):
        draft.sometimes(RETRY_INTERVAL, 30, (1, 2))
