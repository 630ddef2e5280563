"""The allow-list of SGLang's server arguments: those whose pools slotsim can check.

`published_arguments.txt` names every argument of the published releases. One that is there and not
here needs real kernels, more processes or a tier that the census cannot see.
"""

from pathlib import Path
from typing import Any

from slotsim.backend.sglang import features
from slotsim.scenarios.setting_types import Count, Factor, Size
from slotsim.scenarios.settings import CONFIG_TYPES

_SCHEDULING: dict[str, Any] = {
    "abort_on_priority_when_disabled": bool,
    "context_length": Size,
    "disable_priority_preemption": bool,
    "disable_radix_cache": bool,
    "max_prefill_tokens": Size,
    "min_free_slots_delay": Count,
    "prefill_decode_interval": Count,
    "prefill_decode_interval_min_bs": Count,
    "prefill_max_requests": Size,
    "priority_scheduling_preemption_threshold": Count,
    "radix_eviction_policy": str,
    "retraction_policy": str,
    "schedule_conservativeness": Factor,
    "schedule_low_priority_values_first": bool,
    "schedule_policy": str,
    "shortest_prefill_aging_factor": Factor,
}

TYPES = CONFIG_TYPES | _SCHEDULING | features.settings()
PUBLISHED = frozenset(Path(__file__).with_name("published_arguments.txt").read_text().split())
WITHHELD = PUBLISHED - TYPES.keys()
