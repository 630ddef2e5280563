"""The engines by name: ours, those that other packages register, and a user's bare factory."""

import contextlib
import functools
import importlib.metadata
import pkgutil
from collections.abc import Iterator
from pathlib import Path

from slotsim.backend.factory import record_of_factory
from slotsim.backend.protocol import Target
from slotsim.backend.record import EngineRecord
from slotsim.errors import SlotsimError, suggest
from slotsim.scenarios.logs.dialect import Dialect

ENTRY_POINTS = "slotsim.engines"

_OURS = {
    "reference": "slotsim.backend.builtin.record:REFERENCE",
    "torch": "slotsim.backend.builtin.record:TORCH",
    "sglang": "slotsim.backend.sglang.record:RECORD",
    "vllm": "slotsim.backend.vllm.record:RECORD",
}
BUILT_IN = ("reference", "torch")
DEFAULT = "sglang"
"""The engine that a bare release means."""


def record_of(target: Target) -> EngineRecord:
    return record_named(target.backend)


@functools.cache
def record_named(name: str) -> EngineRecord:
    if ":" in name:
        return record_of_factory(name)
    place = _OURS.get(name) or _registered().get(name)
    if place is None:
        advice = suggest(name, [*names(), "module:factory"])
        raise SlotsimError(f"there is no backend {name!r}. {advice}")
    try:
        record = pkgutil.resolve_name(place)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise SlotsimError(f"cannot load the backend {name} from {place}: {cause}") from error
    if not isinstance(record, EngineRecord) or record.name != name:
        raise SlotsimError(f"{place} is not an EngineRecord with the name {name!r}.")
    return record


def names() -> list[str]:
    return list(_OURS | _registered())


def records() -> Iterator[EngineRecord]:
    """Ours first. One that is broken is an error only for those who ask for it by name."""
    yield from map(record_named, _OURS)
    for name in _registered():
        with contextlib.suppress(SlotsimError):
            yield record_named(name)


def dialects(tested: str | None = None) -> list[Dialect]:
    """The tested engine's is first, and then the default's. The first reads a log in doubt."""
    ordered = sorted(records(), key=lambda record: (record.name != tested, record.name != DEFAULT))
    return [record.dialect for record in ordered if record.dialect]


def witnesses() -> dict[str, Path]:
    """The scenario of each published fault, which is beside its list and named after it."""
    lists = (record.faults for record in records() if record.faults)
    return {
        path.stem: path for each in lists for path in each.parent.glob("*.toml") if path != each
    }


@functools.cache
def _registered() -> dict[str, str]:
    found = importlib.metadata.entry_points(group=ENTRY_POINTS)
    return dict(sorted((each.name, each.value) for each in found if each.name not in _OURS))
