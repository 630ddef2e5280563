"""Import the engine that a target names, and hold each scenario against its record."""

import functools
import sys
from pathlib import Path

from msgspec.structs import replace

from slotsim.backend import overlay, registry
from slotsim.backend.protocol import Backend, Deployment, Engine, Target
from slotsim.backend.record import EngineRecord
from slotsim.backend.releases import locate
from slotsim.backend.settings import check_config
from slotsim.backend.sync import watched
from slotsim.errors import SlotsimError, Unsupported
from slotsim.scenarios.events import Message
from slotsim.scenarios.scenario import Scenario


def needs_own_process(target: Target) -> bool:
    """A process can hold one version of an engine, and some engines patch it for good."""
    return bool(target.engine or target.files) or registry.record_of(target).patches_process


def load(target: Target) -> Engine:
    if target.sources or target.files:
        overlay.install(target)
    record = registry.record_of(target)
    if (folder := locate(record, target.engine)) is not None:
        sys.path.insert(0, str(folder))
    engine = watched.load(target, record.load) if target.check == "sync" else record.load(target)
    imported = getattr(sys.modules.get(record.package), "__file__", None)
    if folder and imported and not Path(imported).is_relative_to(folder):
        raise SlotsimError(f"{record.title} was imported from {imported}, and not from {folder}.")
    build = functools.partial(_build, record, engine)
    return replace(engine, build=build, geometry=record.geometry)


def _build(
    of: EngineRecord, engine: Engine, scenario: Scenario, *, record: bool
) -> Backend | Deployment:
    check_config(of, scenario.config)
    backend = engine.build(scenario, record=record)  # Its own refusals have the better advice.
    # A bare factory need not say which events it takes.
    for index, event in enumerate(scenario.events) if ":" not in of.name else ():
        if isinstance(event, Message) and event.do not in engine.features.events:
            backend.close()
            raise Unsupported(f"{of.title} takes no {event.do} event.", ("events", index, "do"))
    return backend
