"""vLLM's arguments under the names that all engines know: the way back of `translation.py`."""

from slotsim.backend.vllm.settings import SIZED_BY
from slotsim.backend.vllm.translation import implied
from slotsim.scenarios.settings import AUTO, Config, Value

_ALGORITHMS = {"ngram": "NGRAM", "eagle": "EAGLE", "eagle3": "EAGLE3", "mtp": "NEXTN"}


def restated(settings: Config, config: Config) -> Config:
    """A scenario may not have one argument under two names with two values."""
    names = {argument: key for key, (argument, _) in implied(config).items()}
    sized = {argument for key, argument in SIZED_BY.items() if config.get(key, AUTO) != AUTO}
    return dict(
        _as(names.get(key, key), key, value) for key, value in settings.items() if key not in sized
    )


def _as(name: str, argument: str, value: Value) -> tuple[str, Value]:
    match name if name != argument else None:
        case "disable_overlap_schedule" | "disable_radix_cache":
            return name, not value
        case "enable_priority_scheduling":
            return name, value == "priority"
        case "speculative_algorithm":
            return name, _ALGORITHMS.get(str(value).removesuffix("_gpu"), "EAGLE")
        case "speculative_num_draft_tokens":
            return name, int(value) + 1
        case "chunked_prefill_size" if isinstance(value, bool):
            return name, 2048 if value else -1
    return name, value
