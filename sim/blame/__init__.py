"""Explain a finding: the life of its slot, and the places that may be at fault."""

from slotsim.sim.blame.life import examine

__all__ = ["examine"]
