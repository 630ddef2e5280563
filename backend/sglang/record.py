"""SGLang's record. It is the only way into this folder, and it imports no torch."""

from pathlib import Path
from typing import TYPE_CHECKING

from slotsim.backend.protocol import Engine, Target
from slotsim.backend.record import EngineRecord
from slotsim.backend.sglang import features, settings
from slotsim.backend.sglang.dialect import DIALECT
from slotsim.backend.sglang.geometry import GEOMETRY
from slotsim.backend.sglang.give_backs import GIVE_BACKS

if TYPE_CHECKING:
    from slotsim.backend.live.serving import Serving

_OWNERSHIP = ("managers", "mem_cache", "session", "speculative", "disaggregation", "model_executor")


def _load(target: Target) -> Engine:
    from slotsim.backend.sglang.loader import load

    return load(target)


def _warm() -> None:
    from slotsim.backend.sglang import loader

    loader.warm()


def _serving() -> "Serving":
    from slotsim.backend.sglang.live import SERVING

    return SERVING


RECORD = EngineRecord(
    name="sglang",
    title="SGLang",
    load=_load,
    warm=_warm,
    patches_process=True,
    has_tensors=True,
    takes_plugins=True,
    runs_per_job=4,
    package="sglang",
    entry="sglang/srt/managers/scheduler.py",
    ownership=tuple(f"sglang/srt/{folder}/" for folder in _OWNERSHIP),
    give_backs=GIVE_BACKS,
    checkout_folders=("python",),
    distribution="sglang",
    releases=("0.5.18", "0.5.19", "0.5.20", "0.5.21", "0.5.22", "0.5.23", "1.0.1"),
    pools=features.pool_names(),
    settings=settings.TYPES,
    withheld=settings.WITHHELD,
    unlisted="numbers",
    geometry=GEOMETRY,
    dialect=DIALECT,
    serving=_serving,
    faults=Path(__file__).parent / "known" / "faults.toml",
    corpus=Path(__file__).parent / "corpus.json",
    specimens_fixed_in={
        "swa-deferred-remap": "0.5.19",
        "load-back-unfenced": "0.5.19",
        "cow-before-load-back": "0.5.20",
        "source-reused": "0.5.20",
        "abort-mid-write": "0.5.21",
        "stale-checkpoint": "0.5.22",
        "lazy-sentinel-freed": "0.5.22",
        "store-source-split": "0.5.22",
        "lazy-donation-starved": "0.5.23",
        "flush-while-deferred": "0.5.23",
    },
)
