"""A server's host cache and storage backend, as a scenario can have them."""

from collections.abc import Mapping

from slotsim.backend.sglang.features.host import IO, LAYOUT
from slotsim.backend.sglang.features.store import BUFFER_ONLY, MODE
from slotsim.backend.shared.tiers import RATIO
from slotsim.scenarios.settings import HOST_CACHE, Config, Value

BACKEND, GIGABYTES = "hicache_storage_backend", "hicache_size"

_COPIED_BY_SGLANG = ("aibrix", "file", "shm", "sim")
"""SGLang copies these backends' pages itself. The others read and write host memory directly."""
_BY_PAGE = ("kvcr", "mooncake", "npu_memcache")
"""For these, SGLang changes `layer_first` to the layout by pages that its IO backend has."""


def with_tiers(config: Config, *, is_whole: bool) -> Config:
    """A storage backend becomes ours. The arguments line also has those of a tier that is off."""
    if not config.get(HOST_CACHE):
        return {key: value for key, value in config.items() if not key.startswith("hicache_")}
    kept = {key: value for key, value in config.items() if key != BACKEND}
    if kept.get(MODE) != BUFFER_ONLY:
        kept.pop(MODE, None)
    if kept.get(GIGABYTES):
        kept.pop(RATIO, None)  # SGLang ignores it then.
    if BACKEND not in config:
        kept = {key: value for key, value in kept.items() if "_storage_" not in key}
        return kept | {"store": False} if is_whole else kept
    has_one_rank = config.get("dcp_size", 1) == 1
    if has_one_rank and config[BACKEND] in _BY_PAGE and config.get(LAYOUT) == "layer_first":
        kept[LAYOUT] = "page_first_direct" if config.get(IO) == "direct" else "page_first"
    is_direct = has_one_rank and config[BACKEND] not in _COPIED_BY_SGLANG
    return kept | {"store": True, "store_zero_copy": is_direct}


def notes_on(config: Mapping[str, Value]) -> tuple[str, ...]:
    if not (config.get(HOST_CACHE) and BACKEND in config):
        return ()
    return (
        f"The {config[BACKEND]} storage backend is not run. slotsim's own store takes its place, "
        "as store = true.",
    )
