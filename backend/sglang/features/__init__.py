"""What SGLang does only for some models or settings. To add a feature, add its folder to `NAMES`.

A folder's `__init__.py` imports no torch. It may have the `SETTINGS` that only this feature reads,
a `draw` for them, and the names of its `POOLS`. Its `feature.py` has `FEATURE`, with all the rest.
"""

import functools
import importlib
from types import ModuleType
from typing import TYPE_CHECKING, Any

from slotsim.backend.sglang.model.configs import PLAIN, ModelKind
from slotsim.scenarios.generate.draft import Draft

if TYPE_CHECKING:
    from slotsim.backend.sglang.features.base import Feature

NAMES = ("window", "mamba", "sessions", "speculation")
"""In the order in which their pools are checked and reported."""


def settings() -> dict[str, Any]:
    return {key: kind for each in _folders() for key, kind in getattr(each, "SETTINGS", {}).items()}


def draw(draft: Draft) -> None:
    for each in _folders():
        if hasattr(each, "draw"):
            each.draw(draft)


def pool_names() -> tuple[str, ...]:
    """With those that every model has."""
    return ("kv", *(name for each in _folders() for name in getattr(each, "POOLS", ())), "req")


@functools.cache
def _folders() -> list[ModuleType]:
    return [importlib.import_module(f"{__name__}.{name}") for name in NAMES]


@functools.cache
def kinds() -> "tuple[type[Feature], ...]":
    return tuple(importlib.import_module(f"{__name__}.{name}.feature").FEATURE for name in NAMES)


def models() -> dict[str, ModelKind]:
    return PLAIN | {name: model for kind in kinds() for name, model in kind.models.items()}
