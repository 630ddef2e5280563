"""The engine that wrote a log, beside the one that is under test."""

from slotsim.backend import registry
from slotsim.backend.protocol import Target
from slotsim.backend.record import EngineRecord
from slotsim.backend.variables import Choice
from slotsim.errors import SlotsimError
from slotsim.scenarios.logs import Reading


def writer_of(reading: Reading) -> EngineRecord:
    records = registry.records()
    return next(each for each in records if each.dialect and each.dialect.title == reading.engine)


def engine_flags(reading: Reading) -> str:
    """What a user adds to test that engine."""
    name = writer_of(reading).name
    backend = f"--backend {name} with " * (name != registry.DEFAULT)
    return f"{backend}--engine VERSION or --engine PATH"


def require_same_engine(reading: Reading, target: Target) -> None:
    """One engine's arguments and errors mean nothing to another that has its own."""
    tested, writer = registry.record_of(target), writer_of(reading)
    if tested.dialect and tested.dialect.title != reading.engine:
        raise SlotsimError(
            f"{reading.name} is {writer.title}'s, and the engine under test is {tested.title}. "
            f"Use {engine_flags(reading)}."
        )


def choice_for(reading: Reading, typed: Choice) -> Choice:
    """The built-in engine's faults are the default engine's, so another's log needs its own."""
    writer = writer_of(reading)
    if writer.name == registry.DEFAULT or typed.fault or typed.backend not in (None, writer.name):
        return typed
    logged = reading.boot.release if reading.boot.release in writer.releases else None
    return typed._replace(backend=writer.name, engine=typed.engine or logged)
