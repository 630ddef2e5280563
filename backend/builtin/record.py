"""The records of the built-in engine, on the plain pool and on the torch pool."""

from msgspec.structs import replace

from slotsim.backend.protocol import Engine, Target
from slotsim.backend.record import EngineRecord
from slotsim.backend.shared.geometry import GEOMETRY
from slotsim.scenarios.settings import CONFIG_TYPES


def _load(target: Target) -> Engine:
    from slotsim.backend.builtin.loader import load

    return load(target)


REFERENCE = EngineRecord(
    name="reference",
    title="the built-in engine",
    load=_load,
    pools=("kv", "swa", "mamba", "checkpoint", "req"),
    settings=CONFIG_TYPES,
    geometry=GEOMETRY,
)
TORCH = replace(REFERENCE, name="torch", has_tensors=True)
