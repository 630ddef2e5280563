"""The `[sim]` and `[config]` tables, and the keys that every backend shares."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from slotsim.scenarios import limits
from slotsim.scenarios.events import PoolName
from slotsim.scenarios.latencies import Lane, Latencies

Model = Literal["mamba", "swa", "full", "swa+mamba", "mla", "mla+mamba"]
"""A model is named by its parts. `mla` keeps one latent row for a token, in the same `kv` pool."""
Auto = Literal["auto"]
AUTO: Auto = "auto"
"""A size that is left to the engine, as most launch commands leave it."""
Strategy = Literal["auto", "no_buffer", "extra_buffer", "extra_buffer_lazy"]
Connector = Literal["offloading", "simple"]
Value = bool | int | float | str
Config = dict[str, Value]
Timeout = Annotated[float, Meta(ge=1, le=limits.MAX_VIRTUAL_MS)]

HOST_CACHE = "enable_hierarchical_cache"
"""The switch in `[config]`, for the engines that have a host cache."""
STORE_KEYS = ("store_zero_copy", "prefetch_threshold", "prefetch_timeout_ms")
"""The keys of `[sim]` that only a store reads."""
WIRE_TIMEOUTS = ("bootstrap_timeout_ms", "transfer_timeout_ms", "release_timeout_ms")
WIRE_KEYS = (*WIRE_TIMEOUTS, "deferred_release", "fail_on_risks")
"""The keys of `[sim]` that only two servers read."""

_POOLS: tuple[PoolName, ...] = ("kv", "swa", "mamba")
_PLAINER: dict[Model, tuple[Model, ...]] = {
    "swa+mamba": ("mamba", "swa"),
    "mla+mamba": ("mamba", "mla"),
    "mla": ("full",),
}
_Size = Annotated[int, Meta(ge=1, le=limits.MAX_SLOTS)]
_Requests = Annotated[int, Meta(ge=1, le=limits.MAX_RUNNING_REQUESTS)]


def has_host_cache(values: Mapping[str, Any]) -> bool:
    """From keys of `[sim]` and `[config]` together. A store or a connector implies one."""
    return bool(values.get(HOST_CACHE, values.get("store") or values.get("connector")))


def pools_of(model: str) -> tuple[PoolName, ...]:
    """The pools that a model's tree caches from, and that a scenario can evict from."""
    return tuple(pool for pool in _POOLS if pool == "kv" or pool in model.split("+"))


def plainer_models(model: Model) -> tuple[Model, ...]:
    """The models that have all but one of its parts."""
    return _PLAINER.get(model, ())


class Sim(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The settings that are slotsim's own."""

    model: Model = "mamba"
    sliding_window: Annotated[int, Meta(ge=2, le=limits.MAX_PROMPT_TOKENS)] = 16
    layer_ratio: Annotated[int, Meta(ge=1, le=8)] = 1
    """How many window layers and Mamba layers go with each layer of full attention."""
    max_uncached_tokens: _Size | None = None
    """The gate: a request with more uncached tokens is answered with an error."""
    accept: tuple[Annotated[int, Meta(ge=0, le=64)], ...] = ()
    """How many drafts are right at each speculative step of a request, repeating. Empty is all."""
    skip_decode_lock: bool = False
    idle_check: bool = False
    tree_core: Literal["python", "rust"] = "python"
    latency_ms: Latencies = Latencies()
    races: bool | tuple[Lane, ...] = True
    """Whether races are findings, or the lanes whose races are."""
    waiting_timeout_ms: Timeout | None = None
    """A request that has been queued for this long is answered with an error."""
    running_timeout_ms: Timeout | None = None
    """So is one that began to run this long ago."""
    own_checks: bool = True
    """The engine's own checks of its pools, tree and queues run too."""
    compare_cores: bool = False
    """Run on the Python core and then on the Rust one, whatever `tree_core` says, and compare."""
    window_free_interval: _Size | None = None
    """How many tokens leave a decode's window between two frees. None is the engine's own."""
    output_window: bool = False
    """A `full` model's layers read the whole prompt, but only `sliding_window` of the answer."""
    early_window_unlock: bool | None = None
    """A request unlocks its prefix's window once it has decoded past it."""
    host_only_states: bool | None = None
    """A donated Mamba state is copied to the host cache, and keeps no slot on the device."""
    connector: Connector | None = None
    """The host cache, for an engine that has several to choose from."""
    store: bool = False
    """The host cache has a storage tier, of ours. This switches the host cache on."""
    store_zero_copy: bool = False
    """The store reads and writes host memory itself, as the networked ones do."""
    prefetch_threshold: _Size | None = None
    """The fewest tokens that are worth reading from the store. None is the engine's own."""
    prefetch_timeout_ms: Timeout | None = None
    """How long a request waits for the store, under that policy. None is the engine's own."""
    disaggregated: bool = False
    """One server prefills, and writes each prompt into another, which decodes."""
    bootstrap_timeout_ms: Timeout | None = None
    """How long prefill waits to be told where to write. None is the engine's own."""
    transfer_timeout_ms: Timeout | None = None
    """How long decode waits for the writes. None is the engine's own."""
    deferred_release: bool | None = None
    """Decode holds an ended request's slots until prefill has stopped. None is the engine's own."""
    release_timeout_ms: Timeout | None = None
    """How long it holds them at most. None is the engine's own."""
    fail_on_risks: bool = False
    """A risk that the engine accepts by design, such as a write that outlasts that hold, fails."""

    @property
    def pools(self) -> tuple[PoolName, ...]:
        return pools_of(self.model)


CONFIG_TYPES: dict[str, Any] = {
    "chunked_prefill_size": Annotated[int, Meta(ge=-1, le=limits.MAX_SLOTS)],
    "disable_overlap_schedule": bool,
    "enable_int8_mamba_checkpoint": bool,
    "enable_mixed_chunk": bool,
    "enable_priority_scheduling": bool,
    "enable_streaming_session": bool,
    "mamba_radix_cache_strategy": Strategy,
    "mamba_track_interval": _Size,
    "max_mamba_cache_size": _Size | Auto,
    "max_queued_requests": _Requests,
    "max_running_requests": _Requests | Auto,
    "max_total_tokens": _Size,
    "page_size": Annotated[int, Meta(ge=1, le=4096)],
    "speculative_num_draft_tokens": Annotated[int, Meta(ge=2, le=64)],
}
"""The server arguments that every backend knows. Any other is for the engine's record to judge."""
