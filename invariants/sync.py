"""Pool code must not make the host wait for the device, which stalls the overlap scheduler."""

from slotsim.invariants.step import Sync
from slotsim.invariants.violation import Violation


def describe_sync(sync: Sync, count: int) -> Violation:
    """One line's waits at one station, over a whole run. They break no ownership."""
    times = "once" if count == 1 else f"{count:,} times"
    how = "predicted" if sync.predicted else "seen by torch's sync debug mode"
    return Violation("sync", None, (), f"the host waits for the device {times} ({how})", sync.why)
