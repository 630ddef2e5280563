"""What SGLang does only for some models or settings. To add a feature, add its folder to `NAMES`.

A folder's `feature.py` has `FEATURE`. Its `__init__.py` imports no torch, and may have these:

    SETTINGS                the arguments that only this feature reads, with their types
    POOLS                   the names of its pools
    CPU_ONLY                those of its settings whose stand-ins run only on a CPU
    THEMES                  the words by which code speaks of it, and what switches it on
    complete(sim, config)   the `[config]` with what its settings imply
    go_together(values)     whether it starts with these settings, of which some may be undrawn
    draw_first(draft)       sets what a held setting of its own needs, before all else is drawn
    draw(draft)             draws its settings, before pages and sizes are drawn
    draw_last(draft)        draws those that depend on all the others
"""

import functools
import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from slotsim.backend.sglang.model.configs import PLAIN, ModelKind
from slotsim.backend.shared.defaults import with_defaults
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.generate.geometry import Theme
from slotsim.scenarios.settings import Config, Sim, Value

if TYPE_CHECKING:
    from slotsim.backend.sglang.features.base import Feature

NAMES = (
    "window",
    "mamba",
    "convolution",
    "latent",
    "ranks",
    "sessions",
    "clients",
    "speculation",
    "unified",
    "host",
    "store",
    "disaggregation",
    "output_window",
    "switches",
    "hoard",
    "checks",
)
"""In the order in which their pools are checked and reported."""


def settings() -> dict[str, Any]:
    return {key: kind for each in _all("SETTINGS") for key, kind in each.items()}


def cpu_only() -> list[str]:
    return [key for each in _all("CPU_ONLY") for key in each]


def themes() -> dict[str, Theme]:
    return {name: theme for each in _all("THEMES") for name, theme in each.items()}


def complete(sim: Sim, config: Mapping[str, Value]) -> Config:
    """The `[config]` with our defaults, and with what each feature's settings imply."""
    full = with_defaults(sim, config)
    for completed in _all("complete"):
        full = completed(sim, full)
    return full


def go_together(values: Mapping[str, Any]) -> bool:
    return all(each(values) for each in _all("go_together"))


def draw_first(draft: Draft) -> None:
    for each in _all("draw_first"):
        each(draft)


def draw(draft: Draft) -> None:
    for each in _all("draw"):
        each(draft)


def draw_last(draft: Draft) -> None:
    for each in _all("draw_last"):
        each(draft)


def pool_names() -> tuple[str, ...]:
    """With those that every model has."""
    return ("kv", *(name for each in _all("POOLS") for name in each), "req")


@functools.cache
def _all(part: str) -> list[Any]:
    """This part of every folder that has it."""
    folders = (importlib.import_module(f"{__name__}.{name}") for name in NAMES)
    return [getattr(folder, part) for folder in folders if hasattr(folder, part)]


@functools.cache
def kinds() -> "tuple[type[Feature], ...]":
    return tuple(importlib.import_module(f"{__name__}.{name}.feature").FEATURE for name in NAMES)


def models() -> dict[str, ModelKind]:
    return PLAIN | {name: model for kind in kinds() for name, model in kind.models.items()}
