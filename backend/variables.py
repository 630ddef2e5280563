"""The `SLOTSIM_*` variables that stand in for flags, on the command line as in Python."""

import os
from typing import NamedTuple

from slotsim.backend import registry


class Choice(NamedTuple):
    """The flags that have a variable."""

    backend: str | None = None
    engine: str | None = None
    device: str | None = None
    fault: str | None = None


def variable(flag: str) -> str | None:
    return os.environ.get(f"SLOTSIM_{flag.upper()}") or None


def with_variables(typed: Choice) -> Choice:
    """A flag wins over its variable, and over any other variable that does not go with it."""
    backend, engine, device, fault = typed
    if backend is None and engine is None:
        backend = variable("backend")
        if fault not in (None, "none") and backend not in registry.BUILT_IN:
            backend = "reference" if backend or variable("engine") else None
    if engine is None and (named := variable("engine")):
        engine = named if backend is None or registry.record_named(backend).releases else None
    if engine is None and backend in (None, *registry.BUILT_IN):
        fault = fault or variable("fault")
    if backend != "reference":
        device = device or variable("device")
    return Choice(backend, engine, device, fault)


def variables_for(typed: Choice) -> dict[str, str]:
    """The variables that `with_variables` takes, by their flags' names."""
    chosen = with_variables(typed)._asdict().items()
    return {
        flag: value
        for flag, value in chosen
        if value and getattr(typed, flag) is None and value == variable(flag)
    }
