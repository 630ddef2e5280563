"""The allow-list of SGLang's server arguments: those whose pools slotsim can check.

`published_arguments.txt` names every argument of the published releases. One that is there and not
here needs real kernels, more processes or a tier that the census cannot see.
"""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from slotsim.scenarios import limits
from slotsim.scenarios.settings import CONFIG_TYPES

_Count = Annotated[int, Meta(ge=0, le=limits.MAX_SLOTS)]
_Size = Annotated[int, Meta(ge=1, le=limits.MAX_SLOTS)]
_Factor = Annotated[float, Meta(ge=0, le=limits.MAX_SLOTS)]

TYPES: dict[str, Any] = CONFIG_TYPES | {
    "abort_on_priority_when_disabled": bool,
    "context_length": _Size,
    "disable_mamba_decode_tracking": bool,
    "disable_priority_preemption": bool,
    "disable_radix_cache": bool,
    "hybrid_cache_checkpoints_level": _Count,
    "int8_mamba_ckpt_size": _Size,
    "mamba_max_states_per_path": Annotated[int, Meta(ge=-1, le=limits.MAX_SLOTS)],
    "max_prefill_tokens": _Size,
    "min_free_slots_delay": _Count,
    "prefill_decode_interval": _Count,
    "prefill_decode_interval_min_bs": _Count,
    "prefill_max_requests": _Size,
    "priority_scheduling_preemption_threshold": _Count,
    "radix_eviction_policy": str,
    "retraction_policy": str,
    "schedule_conservativeness": _Factor,
    "schedule_low_priority_values_first": bool,
    "schedule_policy": str,
    "shortest_prefill_aging_factor": _Factor,
    "swa_full_tokens_ratio": _Factor,
    "swa_prefix_tails": _Count,
}

PUBLISHED = frozenset(Path(__file__).with_name("published_arguments.txt").read_text().split())
WITHHELD = PUBLISHED - TYPES.keys()
