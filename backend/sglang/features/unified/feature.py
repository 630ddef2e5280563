"""Unified memory as a feature: its pools, its arguments and its situations."""

from slotsim.backend.sglang.features.base import Feature


class Unified(Feature):
    pass


FEATURE = Unified
