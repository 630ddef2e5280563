"""What a log does not state, but points to: the kind of model, and the size of a page."""

import math

from slotsim.scenarios.logs.arguments import Arguments
from slotsim.scenarios.logs.reading import Symptom
from slotsim.scenarios.settings import Config, Model

_LARGEST_PAGE = 256
_LEAST_ODDS = 4096
"""How unlikely it must be that pages of one token gave such round counts."""


def model_by_arguments(given: Arguments) -> Model | None:
    """Nobody types a flag for another kind of model. The arguments line has every default."""
    config = given.config
    if given.is_printed:
        strategy = str(config.get("mamba_radix_cache_strategy"))
        is_set = config.get("max_mamba_cache_size") or config.get("enable_int8_mamba_checkpoint")
        return "mamba" if is_set or strategy.startswith("extra_buffer") else None
    names = [*config, *given.unread, *given.other_names]
    words = {word for name in names if not name.startswith("disable") for word in name.split("_")}
    return "mamba" if "mamba" in words else "swa" if "swa" in words else None


def page_size_by_counts(symptom: Symptom, config: Config) -> tuple[Config, tuple[str, ...]]:
    """A paged pool counts whole pages, so a page divides every count. Also give a note on it."""
    if "page_size" in config or config.get("mamba_radix_cache_strategy") == "no_buffer":
        return {}, ()
    counts, tied = set(symptom.token_counts), 0
    for one in symptom.sums:
        if one.pool in ("kv", "swa"):
            own = {one.total or 0, *(value for _, value in one.terms)} - {0}
            counts |= own
            tied += one.delta == 0 and len(own) > 1  # Its last count follows from the others.
    counts.discard(0)
    # The engine will not start with a chunk or an interval that splits a page.
    sizes = (config.get(key, 0) for key in ("chunked_prefill_size", "mamba_track_interval"))
    size = math.gcd(_LARGEST_PAGE, *counts, *(max(one, 0) for one in sizes if isinstance(one, int)))
    if size ** (len(counts) - tied) < _LEAST_ODDS:
        return {}, ()
    note = f"Every count of tokens is a multiple of {size}, so page_size is probably {size}."
    return {"page_size": size}, (note,)
