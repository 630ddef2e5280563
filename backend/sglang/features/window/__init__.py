"""Models with layers that attend to a sliding window, whose pages have a pool of their own."""

from typing import Any

from slotsim.scenarios.setting_types import Count, Factor

POOLS = ("swa",)
SETTINGS: dict[str, Any] = {"swa_full_tokens_ratio": Factor, "swa_prefix_tails": Count}
