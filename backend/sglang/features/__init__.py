"""What SGLang does only for some models or settings. To add a feature, add its folder to `NAMES`.

A folder's `__init__.py` imports no torch, and has the `SETTINGS` that only this feature reads. Its
`feature.py` has `FEATURE`, a subclass of `base.Feature`, which brings all the rest.
"""

import functools
import importlib
from typing import TYPE_CHECKING, Any

from slotsim.backend.sglang.model.configs import PLAIN, ModelKind

if TYPE_CHECKING:
    from slotsim.backend.sglang.features.base import Feature

NAMES = ("window", "mamba", "sessions", "speculation")
"""In the order in which their pools are checked and reported."""


def settings() -> dict[str, Any]:
    folders = (importlib.import_module(f"{__name__}.{name}") for name in NAMES)
    return {key: kind for each in folders for key, kind in getattr(each, "SETTINGS", {}).items()}


@functools.cache
def kinds() -> "tuple[type[Feature], ...]":
    return tuple(importlib.import_module(f"{__name__}.{name}.feature").FEATURE for name in NAMES)


def models() -> dict[str, ModelKind]:
    return PLAIN | {name: model for kind in kinds() for name, model in kind.models.items()}
