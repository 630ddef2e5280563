"""The names that an engine's adapter needs, when it lives outside slotsim.

docs/backends.md explains them, and examples/blocklet uses them.
"""

from slotsim.backend.protocol import Await, Engine, Features, Info, Skipped, Target, Turn
from slotsim.backend.record import EngineRecord
from slotsim.backend.sites import crash_of, site_of
from slotsim.errors import ConfigRefused, Unsupported
from slotsim.invariants.holds import Census, Contents, Counter, Entry, Hold, Lock, Pool, Prefix
from slotsim.invariants.step import Crash, Excuse, Move, Output, Site, Step
from slotsim.scenarios.events import (
    Abort,
    AbortAll,
    Close,
    Flush,
    Message,
    Open,
    Pause,
    Resume,
    Submit,
)
from slotsim.scenarios.generate.geometry import Geometry, Shape, Theme
from slotsim.scenarios.scenario import Scenario, Station
from slotsim.scenarios.setting_types import Count, Size
from slotsim.tokens import continuation

__all__ = [
    "Abort",
    "AbortAll",
    "Await",
    "Census",
    "Close",
    "ConfigRefused",
    "Contents",
    "Count",
    "Counter",
    "Crash",
    "Engine",
    "EngineRecord",
    "Entry",
    "Excuse",
    "Features",
    "Flush",
    "Geometry",
    "Hold",
    "Info",
    "Lock",
    "Message",
    "Move",
    "Open",
    "Output",
    "Pause",
    "Pool",
    "Prefix",
    "Resume",
    "Scenario",
    "Shape",
    "Site",
    "Size",
    "Skipped",
    "Station",
    "Step",
    "Submit",
    "Target",
    "Theme",
    "Turn",
    "Unsupported",
    "continuation",
    "crash_of",
    "site_of",
]
