"""What a log says, as plain records."""

from typing import Literal

from msgspec import Struct

from slotsim.scenarios.events import Side
from slotsim.scenarios.settings import Config, Model

Verdict = Literal["leak", "surplus", "exhaustion", "crash", "stall", "balanced", "unknown"]


class PoolSum(Struct, frozen=True, kw_only=True):
    """One pool's line of the engine's balance check."""

    pool: str
    total: int | None
    terms: tuple[tuple[str, int], ...]
    """Each as it enters the sum, so one that is subtracted is negative."""
    delta: int | None
    """Accounted minus total, or None where the line does not give a sum."""
    leaked_ids: tuple[int, ...] | None = None
    """Only if they can be trusted."""
    notes: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()


class Symptom(Struct, frozen=True, kw_only=True):
    """One thing that the engine reported. Equal symptoms from several ranks are one."""

    verdict: Verdict
    pool: str | None
    summary: str
    delta: int | None = None
    sums: tuple[PoolSum, ...] = ()
    wording: str = ""
    """The engine's own phrase, for an error that carries no sum."""
    exception: str = ""
    function: str = ""
    """What the pool code raised and where, for an error that is known only by these."""
    assertion: str = ""
    """The line of an assertion, without its spaces. One function may have many."""
    token_counts: tuple[int, ...] = ()
    """The free and evictable tokens of a pool that ran out."""
    notes: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    server: Side | None = None
    """Which of two servers reported it, if that is known."""


class Sighting(Struct, frozen=True, kw_only=True):
    """A symptom, and where the log has it."""

    symptom: Symptom
    line: int
    repeats: int = 1
    ranks: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()
    """The functions in the traceback beside it, outermost first."""


class TrailLine(Struct, frozen=True):
    """A line about a lost slot, or about the request that last had it."""

    line: int
    text: str


class LoggedTraffic(Struct, frozen=True, kw_only=True):
    """The shape of the load. Counts cover the log; the rest comes from a sample of its lines."""

    prefill_batches: int = 0
    decode_batches: int = 0
    prefix_hit_share: float | None = None
    """The share of prefill batches that found cached tokens."""
    longest_prefill_tokens: int = 0
    longest_hit_tokens: int = 0
    most_running: int = 0
    most_queued: int = 0
    chunked: bool = False
    aborts: int = 0
    retractions: int = 0
    sessions: int = 0
    flushes: int = 0


class Boot(Struct, frozen=True, kw_only=True):
    """One life of the server."""

    line: int
    sighting: Sighting
    """The symptom that gives the verdict."""
    others: tuple[Sighting, ...] = ()
    config: Config = {}
    """The effective scheduling, cache and parallelism arguments."""
    other_arguments: tuple[str, ...] = ()
    """The names of the remaining arguments that were set. Their values are never kept."""
    unread_arguments: tuple[str, ...] = ()
    """Those that a launch command sets to what cannot be read. A note says why."""
    switched_off: tuple[str, ...] = ()
    """Those of the remaining ones that a launch command sets to off or none."""
    implied: Config = {}
    """Arguments that the log does not give, but that its counts point to."""
    all_arguments: bool = False
    """The whole arguments line is there, so one that is not in `config` was not set."""
    only_what_is_set: bool = False
    """The engine prints no argument that is at its default, so a report shows all of `config`."""
    worked_out: tuple[str, ...] = ()
    """The sizes in `config` that the engine chose itself."""
    words: dict[str, str] = {}
    """A few arguments that are text, such as the model's path. `--like` alone reads them."""
    variables: dict[str, str] = {}
    """The engine's own that are set. Most have no value here, since one may be a secret."""
    model: Model | None = None
    pools_shown: tuple[str, ...] = ()
    """Of `kv`, `swa` and `mamba`, if the engine's own lines show what it has."""
    tree_core: str | None = None
    release: str | None = None
    engine: str | None = None
    """Who wrote it, if that is not the dialect's own engine."""
    notes: tuple[str, ...] = ()
    """What could not be read, and what was read in doubt."""
    traffic: LoggedTraffic = LoggedTraffic()
    trail: tuple[TrailLine, ...] = ()
    role: Side | None = None
    """What it does, if prefill and decode are on separate servers."""
    peer: "Boot | None" = None
    """The server with the other role, if that is described too."""

    @property
    def symptom(self) -> Symptom:
        return self.sighting.symptom

    @property
    def faulty(self) -> bool:
        return self.symptom.verdict not in ("balanced", "unknown")

    @property
    def leaked_ids(self) -> tuple[int, ...] | None:
        sums = self.symptom.sums
        return next((one.leaked_ids for one in sums if one.pool == self.symptom.pool), None)


class Reading(Struct, frozen=True, kw_only=True):
    """A whole log."""

    name: str
    engine: str
    """The title of the dialect that it was read in."""
    boots: tuple[Boot, ...]
    chosen: int
    """The index of the boot in question: by default, the last one with a fault."""
    notes: tuple[str, ...] = ()

    @property
    def boot(self) -> Boot:
        return self.boots[self.chosen]
