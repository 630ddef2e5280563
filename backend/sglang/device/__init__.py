"""The device that SGLang believes it has: its streams and events, and what each access touches.

Torch on a CPU does all work at once. So only the order is simulated: each forward, copy and write
gets its place on SGLang's current stream, and the `race` check holds it against the others.
"""

from slotsim.backend.sglang.device.run import Device, current, new_lanes

__all__ = ["Device", "current", "new_lanes"]
