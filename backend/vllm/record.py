"""vLLM's record. It is the only way into this folder, and it imports no torch."""

from pathlib import Path
from typing import TYPE_CHECKING

from slotsim.backend.protocol import Engine, Target
from slotsim.backend.record import EngineRecord
from slotsim.backend.vllm import settings
from slotsim.backend.vllm.dialect import DIALECT
from slotsim.backend.vllm.geometry import GEOMETRY
from slotsim.backend.vllm.give_backs import GIVE_BACKS

if TYPE_CHECKING:
    from slotsim.backend.live.serving import Serving

_OWNERSHIP = (
    "v1/core/",
    "v1/engine/core.py",
    "v1/request.py",
    "v1/kv_cache_interface.py",
    "v1/kv_offload/",
    "v1/simple_kv_offload/",
    "distributed/kv_transfer/kv_connector/v1/offloading",
    "distributed/kv_transfer/kv_connector/v1/simple_cpu_offload_connector.py",
)


def _load(target: Target) -> Engine:
    from slotsim.backend.vllm.loader import load

    return load(target)


def _warm() -> None:
    from slotsim.backend.vllm import loader

    loader.warm()


def _serving() -> "Serving":
    from slotsim.backend.vllm.live import SERVING

    return SERVING


RECORD = EngineRecord(
    name="vllm",
    title="vLLM",
    load=_load,
    warm=_warm,
    patches_process=True,
    takes_plugins=True,
    package="vllm",
    entry="vllm/v1/core/sched/scheduler.py",
    ownership=tuple(f"vllm/{start}" for start in _OWNERSHIP),
    give_backs=GIVE_BACKS,
    broad_lines=400,
    distribution="vllm",
    unfetched=(".so", "/vllm-rs", ".h", ".hpp", ".inl", ".cu", ".cuh"),
    releases=(
        *("0.26.0", "0.27.0", "0.27.1", "0.28.0", "0.29.0", "0.30.0"),
        *("0.31.0", "0.32.0", "0.33.0", "0.34.0", "0.35.0"),
    ),
    pools=(settings.DEVICE_POOL, settings.HOST_POOL),
    settings=settings.TYPES,
    advice=settings.ADVICE,
    geometry=GEOMETRY,
    has_own_strategies=True,
    dialect=DIALECT,
    serving=_serving,
    faults=Path(__file__).parent / "known" / "faults.toml",
    corpus=Path(__file__).parent / "corpus.json",
    specimens_fixed_in={
        "short-chunk-state-cached": "0.27.0",
        "queued-abort-offloaded": "0.27.0",
        "spent-states-kept": "0.30.0",
    },
)
