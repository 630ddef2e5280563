"""Draw a host cache and a store, for the engines that have them."""

from collections.abc import Sequence

from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.generate.geometry import Theme
from slotsim.scenarios.settings import HOST_CACHE, STORE_KEYS, has_host_cache

RATIO, WRITE_POLICY = "hicache_ratio", "hicache_write_policy"
PREFETCH_POLICY = "hicache_storage_prefetch_policy"
USUAL_RATIO, USUAL_PREFETCH_TOKENS = 2.0, 256

_HOST_PERCENT = {"mamba": 15, "swa": 30, "kv": 60}
"""By the model's last pool. With fewer handovers on the device, it has more runs to spare."""
_STORE_PERCENT = 50
_RATIOS = (2.0, 4.0, 1.5, 1.1, 0.5, 0.25)
"""A host pool near the device's size is soon full, and must evict. A smaller one drops copies."""
_WRITE_POLICIES = ("write_through", "write_back") * 2 + ("write_through_selective",)

THEMES = {
    "host cache": Theme(
        r"hicache|hierarchical|host (pool|lock|value|ind|mem)|load back|write (through|back)"
        r"|backup|demote|evict host|l2",
        {HOST_CACHE: (True,)},
    ),
    "store": Theme(
        r"prefetch|storage (hit|back|control|thread|queue|oper)|(enable|backup) storage|l3",
        {HOST_CACHE: (True,), "store": (True,)},
        ("abort", "fail"),
    ),
}


def draw(draft: Draft, pools: Sequence[str]) -> None:
    """A held key that only a tier reads switches that tier on."""
    values = draft.values
    wants_store = any(key in values for key in (*STORE_KEYS, PREFETCH_POLICY))
    wants_store = values.get("store", wants_store)
    if wants_store or any(key.startswith("hicache_") for key in values):
        draft.set(HOST_CACHE, lambda: True)
    draft.sometimes(HOST_CACHE, _HOST_PERCENT[pools[-1]])
    if not has_host_cache(values):
        return
    draft.choose(RATIO, _RATIOS)
    draft.choose(WRITE_POLICY, _WRITE_POLICIES)
    draft.sometimes("store", 100 if wants_store else _STORE_PERCENT)
    if not values.get("store"):
        return
    draft.sometimes("store_zero_copy", 50)
    # Scaled to our prompts, as the usual one is to a server's. It also leaves the short ones out.
    draft.choose("prefetch_threshold", (16, 16, 16, 1, 32, 64))
    if draft.choose(PREFETCH_POLICY, ("timeout", "wait_complete") * 2 + ("best_effort",)) in (
        "timeout",
        None,
    ):
        draft.sometimes("prefetch_timeout_ms", 70, (20.0, 5.0, 100.0))
