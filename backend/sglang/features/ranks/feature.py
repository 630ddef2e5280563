"""Ranks as a feature: what it refuses, and what one rank cannot show. `groups.py` has the rest."""

from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.features.base import Feature
from slotsim.errors import ConfigRefused, Unsupported
from slotsim.scenarios.settings import Config, Sim

_ALLOCATION = "mem_cache.allocation"


class Ranks(Feature):
    @staticmethod
    def install() -> None:
        source.wrap(f"{_ALLOCATION}:_alloc_page_size", around=_as_on_a_gpu, required=False)

    @staticmethod
    def keywords(sim: Sim, config: Config, device: str) -> dict[str, Any]:
        tp_size, dcp_size = int(config.get("tp_size", 1)), int(config.get("dcp_size", 1))
        if tp_size % dcp_size:
            raise ConfigRefused(
                f"tp_size ({tp_size}) must be a multiple of dcp_size ({dcp_size}).",
                ("config", "tp_size"),
            )
        if dcp_size > 1 and "swa" in sim.pools:
            raise Unsupported(
                f"{source.engine_name()} does not widen the pages of a model with a window. "
                "Remove dcp_size.",
                ("config", "dcp_size"),
            )
        return {}

    @staticmethod
    def unchecked(config: Config) -> tuple[str, ...]:
        if config.get("tp_size", 1) == 1:
            return ()
        return ("whether the ranks agree: only one rank ran",)


def _as_on_a_gpu(real: source.Function, *arguments: Any, **keywords: Any) -> Any:
    """SGLang allocates by the widened page only on the platforms where it allows `dcp_size`."""
    allocation = source.module(_ALLOCATION)
    is_cuda, allocation._is_cuda = allocation._is_cuda, True
    try:
        return real(*arguments, **keywords)
    finally:
        allocation._is_cuda = is_cuda


FEATURE = Ranks
