"""The names that an engine's adapter needs, when it lives outside slotsim.

docs/backends.md explains them, and examples/blocklet uses them.
"""

from slotsim.backend.protocol import Await, Engine, Features, Info, Skipped, Turn
from slotsim.backend.record import EngineRecord
from slotsim.backend.sites import crash_of, site_of
from slotsim.errors import Unsupported
from slotsim.invariants.holds import Census, Contents, Counter, Entry, Hold, Lock, Pool, Prefix
from slotsim.invariants.step import Excuse, Move, Output, Step
from slotsim.scenarios.events import Abort, Message, Submit
from slotsim.scenarios.generate.geometry import Geometry, Shape
from slotsim.scenarios.scenario import Scenario, Station
from slotsim.scenarios.setting_types import Count, Size
from slotsim.tokens import continuation

__all__ = [
    "Abort",
    "Await",
    "Census",
    "Contents",
    "Count",
    "Counter",
    "Engine",
    "EngineRecord",
    "Entry",
    "Excuse",
    "Features",
    "Geometry",
    "Hold",
    "Info",
    "Lock",
    "Message",
    "Move",
    "Output",
    "Pool",
    "Prefix",
    "Scenario",
    "Shape",
    "Size",
    "Skipped",
    "Station",
    "Step",
    "Submit",
    "Turn",
    "Unsupported",
    "continuation",
    "crash_of",
    "site_of",
]
