"""The fix under test: a patch, a git range, or named functions."""

from slotsim.sim.mutation.fix.diff import from_diff
from slotsim.sim.mutation.fix.history import from_base
from slotsim.sim.mutation.fix.named import from_targets
from slotsim.sim.mutation.fix.records import Change, Fix

__all__ = ["Change", "Fix", "from_base", "from_diff", "from_targets"]
