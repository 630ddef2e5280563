"""Inkling, a model with both a window and states. Its states are short convolutions alone."""

from collections.abc import Mapping
from typing import Any

from slotsim.scenarios.generate.geometry import Theme

MODEL = "swa+mamba"
THEMES = {"convolution": Theme("inkling|sconv", {"model": (MODEL,)})}
CANNOT_HAVE = {
    "disable_radix_cache": (True, "it asserts that the radix cache is on"),
    "mamba_radix_cache_strategy": ("no_buffer", "it asserts that states are tracked"),
    "enable_int8_mamba_checkpoint": (True, "it has no temporal state to quantise"),
}
"""The real model refuses the first two as it is built, so the stand-in must too."""


def go_together(values: Mapping[str, Any]) -> bool:
    lacks = any(values.get(key) == value for key, (value, _) in CANNOT_HAVE.items())
    return values.get("model") != MODEL or not lacks
