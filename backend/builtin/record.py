"""The records of the built-in engine, on the plain pool and on the torch pool."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from slotsim.backend.coverage.give_backs import GiveBacks
from slotsim.backend.protocol import Engine, Target
from slotsim.backend.record import EngineRecord
from slotsim.backend.shared import tiers
from slotsim.backend.shared.geometry import GEOMETRY
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.limits import MAX_SLOTS
from slotsim.scenarios.settings import CONFIG_TYPES, HOST_CACHE

_HOST_TYPES: dict[str, Any] = {
    HOST_CACHE: bool,
    tiers.RATIO: Annotated[float, Meta(gt=0, le=MAX_SLOTS)],
    tiers.WRITE_POLICY: Literal["write_through"],
}


def _load(target: Target) -> Engine:
    from slotsim.backend.builtin.loader import load

    return load(target)


def _suits_host(values: Mapping[str, Any]) -> bool:
    """The host tier keeps neither windows nor int8 checkpoints."""
    other_pools = values.get("model") == "swa" or values.get("enable_int8_mamba_checkpoint")
    return not (other_pools and values.get(HOST_CACHE))


def _go_together(values: Mapping[str, Any]) -> bool:
    return GEOMETRY.go_together(values) and _suits_host(values)


def _draw(draft: Draft) -> None:
    draft.go_together = _suits_host
    GEOMETRY.draw(draft)


REFERENCE = EngineRecord(
    name="reference",
    title="the built-in engine",
    load=_load,
    give_backs=GiveBacks(other_files=r"/faults\.py$"),
    pools=("kv", "swa", "mamba", "checkpoint", "req", "host-kv", "host-mamba"),
    settings=CONFIG_TYPES | _HOST_TYPES,
    geometry=replace(GEOMETRY, draw=_draw, go_together=_go_together),
)
TORCH = replace(REFERENCE, name="torch", has_tensors=True)
