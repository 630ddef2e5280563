"""Which of SGLang's server arguments a scenario may set. This module imports no torch."""

import math
import re
from collections.abc import Collection, Mapping

from slotsim.errors import Unsupported, suggest
from slotsim.scenarios.settings import CONFIG_TYPES, Value

_PASSED_ON = frozenset(CONFIG_TYPES) | {
    "abort_on_priority_when_disabled",
    "context_length",
    "disable_mamba_decode_tracking",
    "disable_priority_preemption",
    "disable_radix_cache",
    "int8_mamba_ckpt_size",
    "mamba_max_states_per_path",
    "max_prefill_tokens",
    "min_free_slots_delay",
    "prefill_decode_interval",
    "prefill_decode_interval_min_bs",
    "prefill_max_requests",
    "priority_scheduling_preemption_threshold",
    "radix_eviction_policy",
    "retraction_policy",
    "schedule_conservativeness",
    "schedule_low_priority_values_first",
    "schedule_policy",
    "shortest_prefill_aging_factor",
    "swa_full_tokens_ratio",
    "swa_prefix_tails",
}

# A fork's own argument is known only by its name: it must speak of scheduling or the cache...
_OUR_SUBJECT = re.compile(
    r"(^|_)(schedul|prefill|retract|preempt|priority|radix|evict|mamba|swa|uncached|admi[st]|queue)"
)
# ...and of nothing that needs real kernels, more processes or a tier that the census cannot see.
_OTHER_SUBJECT = re.compile(
    r"(^|_)(backend|graph|dtype|kernel|flashinfer|deepgemm|dsa|nsa|cp|dp|tp|pp|ep|parallel|disagg"
    r"|disaggregation|hicache|delayer|session|memory|philox|rounding|replay|only|mm|lora|dllm"
    r"|speculative|metrics?|log|optimistic|uses|default|bs|recv|weight|versions|compile|timeout"
    r"|path|dir|file|url|host|port|moe|attn|attention|cutedsl|fp4|fp8|split|coalesce"
    r"|config|fusion|packing)(_|$)"
)


def is_scheduling_argument(key: str) -> bool:
    """Whether the SGLang backend passes this server argument on, in a release that has it."""
    if key in _PASSED_ON:
        return True
    if key.startswith("_"):
        return False
    return _OUR_SUBJECT.search(key) is not None and _OTHER_SUBJECT.search(key) is None


def check_arguments(
    config: Mapping[str, Value], defaults: Mapping[str, object], engine: str
) -> None:
    """Refuse what `engine`, whose server arguments have these `defaults`, cannot be given."""
    for key, value in config.items():
        problem = _problem_with_key(key, defaults, engine) or _problem_with_value(
            key, value, defaults[key]
        )
        if problem:
            raise Unsupported(problem, ("config", key))


def _problem_with_key(key: str, known: Collection[str], engine: str) -> str | None:
    if key not in known:
        offered = filter(is_scheduling_argument, known)
        return f"{engine} has no server argument {key!r}. {suggest(key, offered)}"
    if key.startswith("speculative_") and key not in _PASSED_ON:
        return (
            f"{key} is not supported: set only speculative_num_draft_tokens, for stand-in drafts."
        )
    if not is_scheduling_argument(key):
        return (
            f"{key} is not supported: slotsim passes on only the scheduling and cache arguments "
            "whose pools it can check. Remove it."
        )
    return None


def _problem_with_value(key: str, value: Value, default: object) -> str | None:
    if key in CONFIG_TYPES:
        return None
    if key.endswith("_policy") and key in _PASSED_ON:
        return None if isinstance(value, str) else f"{key} takes a name, not {value!r}."
    if isinstance(value, str):
        return f"{key} takes a number, true or false here, not text."
    if isinstance(default, bool) != isinstance(value, bool) and default is not None:
        return f"{key} takes {'true or false' if isinstance(default, bool) else 'a number'}."
    if not math.isfinite(value) or abs(value) > 2**31:
        return f"{key} = {value} is out of range."
    if isinstance(value, float) and type(default) is int:
        return f"{key} takes a whole number, not {value}."
    return None
