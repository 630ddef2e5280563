"""Which of SGLang's server arguments a scenario may set. This module imports no torch."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from slotsim.errors import Unsupported, suggest
from slotsim.scenarios import limits
from slotsim.scenarios.settings import CONFIG_TYPES, Value

_Count = Annotated[int, Meta(ge=0, le=limits.MAX_SLOTS)]
_Size = Annotated[int, Meta(ge=1, le=limits.MAX_SLOTS)]
_Factor = Annotated[float, Meta(ge=0, le=limits.MAX_SLOTS)]

_PASSED_ON: dict[str, Any] = CONFIG_TYPES | {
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
    # Text could name anything, so a fork's own argument is a switch or a number.
    plain = bool | float if default is None else bool if isinstance(default, bool) else float
    try:
        msgspec.convert(value, _PASSED_ON.get(key, plain))
    except msgspec.ValidationError as error:
        return f"{key} cannot be {value!r}. {error}."
    return None
