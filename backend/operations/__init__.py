"""Work that is launched now and completes later: operations, streams, events and threads."""

from slotsim.backend.operations.lanes import Lanes
from slotsim.backend.operations.streams import Event, Operation, Stream
from slotsim.backend.operations.threads import Flag, Queue, Thread
from slotsim.backend.operations.waiting import Timer, Waitable
from slotsim.invariants.accesses import Access, Space

__all__ = [
    "Access",
    "Event",
    "Flag",
    "Lanes",
    "Operation",
    "Queue",
    "Space",
    "Stream",
    "Thread",
    "Timer",
    "Waitable",
]
