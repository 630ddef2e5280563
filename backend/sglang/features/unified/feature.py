"""Unified memory as a feature: its pools, its arguments and its situations."""

from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.features.unified import SWITCH, kernels, physical, pools
from slotsim.backend.sglang.features.unified.bands import Band, real_bands
from slotsim.backend.sglang.features.unified.layout import UnifiedLayout
from slotsim.backend.sglang.features.unified.scratch import ScratchLayer
from slotsim.backend.sglang.model import layout
from slotsim.backend.sglang.source import Function, Hook
from slotsim.backend.sglang.stations import hooks
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.errors import ConfigRefused
from slotsim.scenarios.settings import Config, Sim

_SIZE = "mem_cache.kv_cache_configurator:KVCacheConfigurator._unified_config_from_budget"
_BUDGET_BYTES = 2**36
_TREE = "mem_cache.unified_radix_cache:UnifiedRadixCache"


def _earlier(method: str) -> tuple[str, ...]:
    return tuple(f"{module}:MultiEndedAllocator.{method}" for module in kernels.EARLIER)


class Unified(Feature):
    layers = (ScratchLayer,)
    pools = (
        pools.VirtualKvPool,
        pools.VirtualWindowPool,
        pools.VirtualStatePool,
        physical.PhysicalKvPool,
        physical.PhysicalWindowPool,
        physical.PhysicalStatePool,
        physical.PhysicalRowPool,
    )
    situations = frozenset(
        {"compaction-move", "compaction-moves-state", "bytes-change-pool", "bytes-short"}
    )

    @staticmethod
    def install() -> None:
        layout.KINDS.append(UnifiedLayout)
        source.wrap(_SIZE, around=_with_fixed_budget, required=False)
        if source.find("utils:is_cpu")():
            kernels.install()

    @staticmethod
    def keywords(sim: Sim, config: Config, device: str) -> dict[str, Any]:
        if not config.get(SWITCH):
            return {}
        if config.get("dcp_size", 1) != 1:
            raise ConfigRefused(
                f"slotsim cannot run {SWITCH} with dcp_size above 1. Remove one of them.",
                ("config", SWITCH),
            )
        if config.get("enable_int8_mamba_checkpoint"):  # Older releases start, and ignore it.
            raise ConfigRefused(
                "Unified memory has no int8 checkpoints: remove enable_int8_mamba_checkpoint.",
                ("config", "enable_int8_mamba_checkpoint"),
            )
        # Neither is used, but unified memory refuses the values that they would otherwise have.
        return {"attention_backend": "triton", "cuda_graph_backend_prefill": "disabled"}

    def __init__(self, stepper: Stepper, sim: Sim) -> None:
        super().__init__(stepper, sim)
        outer = stepper.scheduler.token_to_kv_pool_allocator
        self._bands = {pool: Band(real) for pool, real in real_bands(outer).items()}
        self._widest: dict[str, tuple[int, int]] = {}
        """The bytes that each band has spanned at any forward."""

    def _move(self, real: Function, band: Any, pages: Any, *arguments: Any, **keywords: Any) -> Any:
        if len(pages):
            is_state = "mamba" in self._bands and band is self._bands["mamba"].real
            self.stepper.reach({"compaction-move": True, "compaction-moves-state": is_state})
        return real(band, pages, *arguments, **keywords)

    def _forward(self, real: Function, *arguments: Any, **keywords: Any) -> Any:
        for pool, band in self._bands.items():
            start, end = band.byte_span()
            if start < end:
                others = (span for other, span in self._widest.items() if other != pool)
                self.stepper.reach(
                    {"bytes-change-pool": any(start < high and low < end for low, high in others)}
                )
                low, high = self._widest.get(pool, (start, end))
                self._widest[pool] = min(low, start), max(high, end)
        return real(*arguments, **keywords)

    def _evict(self, real: Function, *arguments: Any, **keywords: Any) -> Any:
        """Ids never run out here, so SGLang evicts of its own accord only for want of bytes."""
        visits = self.stepper.visits
        self.stepper.reach({"bytes-short": self._bands and not any(v.injected for v in visits)})
        return real(*arguments, **keywords)

    stations = (
        Hook(_forward, hooks.FORWARD),
        Hook(_evict, (f"{_TREE}._evict", f"{_TREE}.evict")),
        Hook(_move, ("mem_cache.kv.alloc.band:Band._move_pages",), required=False),
        Hook(_move, _earlier("_commit_move_batch"), required=False),
        Hook(_move, _earlier("_move_pages_and_rebind"), required=False),
    )


def _with_fixed_budget(real: Function, configurator: Any, _free_bytes: int, **keywords: Any) -> Any:
    """SGLang bisects its way down to `max_total_tokens`, and must start alike on every machine."""
    return real(configurator, _BUDGET_BYTES, **keywords)


FEATURE = Unified
