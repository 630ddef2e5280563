"""What the runner asks of an engine. Provisional: it may change between releases.

The runner calls `step()` again and again. A turn of the engine's loop looks like this:

    Turn                          top of the loop: the runner sends messages and moves the clock
    Step("admit") ...             one for each station, each followed by a census
    Step("prefill")               it has launched a forward on one of its streams
    Await(forward)                the loop blocks until that is done
    Step("donate") ...

A turn with nothing to do gives one `idle` step. A forward that needs no effect has a shorthand:
`Step(forward_tokens=255)` launches one, and a bare `Await()` waits for the oldest.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from slotsim.invariants.holds import Census
from slotsim.invariants.step import Site, Step
from slotsim.scenarios.events import Message
from slotsim.scenarios.generate.geometry import Geometry
from slotsim.scenarios.latencies import Lane
from slotsim.scenarios.scenario import Scenario, Station
from slotsim.scenarios.settings import Value

if TYPE_CHECKING:
    from slotsim.backend.code import Code
    from slotsim.backend.operations import Waitable

LOG_VARIABLE = "SLOTSIM_ENGINE_LOG"
"""It names a file to which an engine that has a log appends one boot for each run."""

Renamed = tuple[tuple[str, str], ...]
"""Pairs of an old and a new place, each such as `sglang/srt/managers/req.py:Req.finished`."""


class Turn(Struct, frozen=True):
    """The engine is at the top of its loop. It reads what was sent when it next steps."""


class Await(Struct, frozen=True):
    """The loop blocks. What it does next is ordered behind what it has waited for."""

    on: "Waitable | None" = None
    """An operation, an event, a thread or the like. None is the oldest `Step.forward_tokens`."""


class Skipped(Struct, frozen=True):
    """A message could not take effect, such as a retraction with nothing running."""

    message: Message
    reason: str


class Info(Struct, frozen=True, kw_only=True):
    """What is under test. Every report names it."""

    backend: str
    engine: str
    """`built-in`, or a name and release such as `SGLang 0.5.22`."""
    version: str = ""
    """The release alone, by which its listed faults are known."""
    tree_core: str = "python"
    has_tree: bool = True
    """Without one, only JSON names a tree core."""
    device: str = "cpu"
    config: Mapping[str, Value] = {}
    """The effective `[config]`. A scenario with it runs the same after defaults change."""
    unchecked: tuple[str, ...] = ()
    """What the census cannot see on this engine, in words."""
    renamed: Renamed = ()
    """What the adapter found under another name, or in another file."""


class Server(Protocol):
    """One loop, and the pools that it schedules.

    It may also have `stored(pool: str, slot_id: int) -> Sequence[int]`, the hashes that a slot has
    now, whoever holds it. The suspects of wrong content then include the last write.

    Its class may have `census_of(scope: Scope) -> Census | None`, a census with a `part`, which
    then stands for most of those of a crowded engine. After None, all are whole.
    """

    def send(self, message: Message) -> None:
        """Queue a client's message or an injection. Called only after a `Turn`."""

    def step(self, now_ms: float) -> Step | Turn | Await | Skipped:
        """Run to the next station or pause. The first call gives a `Turn`."""

    def census(self) -> Census:
        """Read who claims what, and change nothing. It is checked only after a `Step`.

        To find suspects, it is also called between two of the engine's lines, where it may raise.
        """


class Backend(Server, Protocol):
    """One engine, built for one run. If it launches operations, its `lanes` is their `Lanes`."""

    @property
    def info(self) -> Info: ...

    def close(self) -> None: ...


class Deployment(Protocol):
    """An engine of several servers, in place of a Backend. They share its `lanes`.

    It may also have `server_of(request: str) -> str`, the server on which an unanswered request
    waits, `lingering() -> Sequence[str]`, the requests that some server has yet to end, and
    `longest_timer_ms`, before which no wait is a stall.
    """

    @property
    def info(self) -> Info: ...

    @property
    def servers(self) -> Mapping[str, Server]:
        """By name. Where two have a turn at one moment, the first goes first."""

    def route(self, message: Message) -> Sequence[str]:
        """The names of the servers that get this message."""

    def close(self) -> None: ...


class Factory(Protocol):
    def __call__(self, scenario: Scenario, *, record: bool) -> Backend | Deployment:
        """Build an engine for the scenario's settings. With `record`, steps carry their moves.

        It raises `Unsupported` for a key or an event that it cannot honour, and `ConfigRefused`
        where the engine itself would not start.
        """


class Features(Struct, frozen=True, kw_only=True):
    """What a search may draw for an engine."""

    events: frozenset[str]
    """The `do` names of the messages that it takes."""
    options: frozenset[str] = frozenset()
    """What it takes on a `submit` or an `open` beyond the plainest, as named in `OPTIONS`."""
    refusal_exits: tuple[str, ...] = ()
    keys: frozenset[str] = frozenset()
    """The keys of `[sim]` and `[config]` that it honours."""
    defaults: Mapping[str, Value] = {}
    """This version's own defaults, so that a log's argument at its default need not be held."""
    tree_cores: tuple[str, ...] = ("python",)
    lanes: tuple[Lane, ...] = ("forward",)
    """The lanes on which it launches operations."""
    situations: frozenset[str] = frozenset()
    """The situations that its steps can report."""


class SyncRules(Struct, frozen=True, kw_only=True):
    """How `--check sync` tells, at the moment of a wait, whose it is."""

    site: Callable[[], Site | None]
    """The line of pool code that waits, or None if the wait is the model's or ours."""
    station: Callable[[], Station | None] = lambda: None
    """Where the engine is, if that can differ from the station of its next step."""
    blind_spot: Callable[[Scenario], str | None] = lambda _: None
    """What a CPU cannot predict under these settings, in words."""
    on_wait: Callable[[], None] = lambda: None
    """Called at each wait, whether or not it is pool code's."""


class Engine(Struct, frozen=True):
    """An engine whose code is imported and ready to be built any number of times."""

    build: Factory
    features: Features
    syncs: SyncRules | None = None
    geometry: Geometry = Geometry()
    """Its record's. `loading.load` fills it in."""
    renamed: Renamed = ()
    """What the adapter found under another name, or in another file."""
    code: "Code | None" = None
    """Where its source is. `loading.load` fills it in."""


class File(Struct, frozen=True):
    """A Python file, and what to import in its place."""

    path: str
    """Absolute, with links resolved."""
    text: str | None
    """None for a file that this version of the engine lacks."""
    probed: frozenset[int] = frozenset()
    """The first lines of the statements that are to tell when they run."""
    with_gaps: bool = True
    """Their comparisons also tell how close the two sides were."""


class Target(Struct, frozen=True, kw_only=True):
    """Which engine to test. It is plain data, so that a worker process can load the same one."""

    backend: str = "reference"
    """A name in the registry, or `module:factory`."""
    device: str = "cpu"
    engine: str | None = None
    """Which version: a release, an absolute path, or None for the installed one."""
    fault: str | None = None
    check: str | None = None
    plugins: tuple[str, ...] = ()
    """`module:function` or `file.py:function` names, called once the engine is imported."""
    sources: tuple[tuple[str, str], ...] = ()
    """Modules, each with the text to import in place of its file's. `mutate` patches this way."""
    files: tuple[File, ...] = ()
    """The same by path, for any code that the engine imports. `--base` makes both sides so."""
    isolated: bool = False
    """Run it in a worker even if it need not be, so that its death is a finding."""
    renamed: Renamed = ()
    """What the diff from the base renames or moves. It counts only where the old place is gone."""


Loader = Callable[[Target], Engine]
