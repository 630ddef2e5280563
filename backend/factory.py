"""The record of a backend that is only a `module:factory`, which tells nothing about itself."""

from slotsim.backend.imports import import_name
from slotsim.backend.protocol import Backend, Engine, Features, Target
from slotsim.backend.record import EngineRecord
from slotsim.backend.shared.geometry import GEOMETRY
from slotsim.errors import SlotsimError
from slotsim.invariants.situations import COMMON
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import CONFIG_TYPES

_PLAIN_FEATURES = Features(
    events=frozenset({"submit", "abort"}),
    keys=frozenset({"model", *CONFIG_TYPES}),
    situations=frozenset(COMMON),
)
"""What a search assumes of a factory that has no `features` attribute."""


def record_of_factory(name: str) -> EngineRecord:
    return EngineRecord(
        name=name,
        title=name,
        load=_load,
        settings=CONFIG_TYPES,
        unlisted="words",
        geometry=GEOMETRY,
    )


def _load(target: Target) -> Engine:
    factory = import_name(target.backend)

    def build(scenario: Scenario, *, record: bool) -> Backend:
        try:
            backend: Backend | None = factory(scenario, record=record)
        except SystemExit as error:
            raise SlotsimError(
                f"the factory {target.backend} called sys.exit({error.code!r}). "
                "To refuse a scenario, raise slotsim.errors.Unsupported."
            ) from None
        if backend is None:
            raise SlotsimError(f"the factory {target.backend} returned None, and not a backend.")
        return backend

    return Engine(build, getattr(factory, "features", _PLAIN_FEATURES))
