"""What a backend says about each step that it takes."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from slotsim.scenarios.scenario import Station

Variant = Literal[
    "copy-on-write",  # admit
    "budget", "schedule", "gate", "rejected",  # refuse
    "mixed", "results",  # prefill and decode
    "running", "finished", "refused",  # donate
    "kv", "mamba", "checkpoint", "swa", "session",  # evict
    "memory", "priority", "pause", "drop",  # retract
    "asked", "waiting",  # abort, which also has `running`
    "deferred", "declined",  # close and flush
    "thread",  # idle: a thread has died
]  # fmt: skip
"""The ways through a station that our own backends tell apart. Another backend may add its own."""


class Site(Struct, frozen=True, gc=False):
    """A line of the engine's source."""

    file: str
    """From the package's own folder down, such as `sglang/srt/managers/scheduler.py`."""
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Move(Struct, frozen=True, gc=False):
    """One call of a pool's alloc or free. Backends note these only while recording."""

    pool: str
    action: Literal["alloc", "free"]
    ids: tuple[int, ...]
    site: Site
    """The caller: the nearest line that is not in the pool's own code."""


Cause = Literal[
    "too-long", "no-memory", "queue-full", "priority", "turn-in-flight", "session-closed",
    "timeout", "logprob-start", "transfer",
]  # fmt: skip


class Excuse(Struct, frozen=True, gc=False):
    """A cause for which an engine may reject a request."""

    cause: Cause
    limit: int = 0
    """The tokens that surely fit, for one request or for all, the requests that may queue, or the
    milliseconds of a timeout. For `transfer`, it is 1 if the wire has failed for the request."""
    slack: int = 0
    """For `no-memory`: how many tokens each request may take besides its own. For `timeout`: the
    most milliseconds that have passed."""


class Output(Struct, frozen=True, gc=False):
    """What a client has been sent since the last step."""

    request: str
    tokens: tuple[int, ...] = ()
    end: Literal["length", "stop", "abort", "rejected"] | None = None
    """Why the request has ended, if it has. `rejected` is any answer with an error."""
    context: tuple[int, ...] | None = None
    """With a session turn's first tokens: the whole prompt, with the history the engine kept."""
    reason: str = ""
    """The engine's words for a rejection."""
    excuses: tuple[Excuse, ...] | None = None
    """The causes that those words allow. One of them must hold. With None, none has to."""
    cached_tokens: int | None = None
    """With its first tokens or its end: how much of the prompt it took from the cache."""


class Raised(Struct, frozen=True, gc=False):
    """An exception, in the engine's own words."""

    type: str
    text: str

    def __str__(self) -> str:
        return f"{self.type}: {self.text}" if self.text else self.type


class Crash(Struct, frozen=True, gc=False):
    """The engine raised. An error in a backend's own code is a SlotsimError instead."""

    message: str
    """What a report says. Without `raised`, it must be the exception's `type: text`."""
    frames: tuple[Site, ...]
    """The engine's frames, outermost first. The last is the raise."""
    raised: Raised | None = None

    @classmethod
    def of(cls, error: BaseException, frames: Iterable[Site], text: str | None = None) -> "Crash":
        """`text` takes the place of the exception's own, where that differs from run to run."""
        raised = Raised(type(error).__name__, str(error) if text is None else text)
        return cls(str(raised), tuple(frames), raised)

    @property
    def exception(self) -> Raised:
        name, _, text = self.message.partition(":")
        return self.raised or Raised(name, text.strip())


class Sync(Struct, frozen=True, gc=False):
    """Pool code made the host wait for the device, once."""

    site: Site
    station: Station
    """Where the engine was. That can be the caller of the step's own station."""
    predicted: bool
    """Worked out from the operation on a CPU, not seen on a GPU."""
    why: str = ""


class Step(Struct, frozen=True, gc=False):
    """One station's work for the requests that it names. A census must hold after it."""

    station: Station
    requests: tuple[str, ...] = ()
    detail: str = ""
    """A few words for the trace, such as `exit=gate`. They are only ever shown."""
    site: Site | None = None
    """The function of the station, which is blamed for a line that is missing."""
    forward_tokens: int = 0
    """A shorthand that launches a forward of this size, with no effect and no accesses."""
    partial: bool = False
    """Planning or result handling for the station, which a run-until event does not count."""
    injected: bool = False
    """An injected event caused this step."""
    outputs: tuple[Output, ...] = ()
    reached: tuple[str, ...] = ()
    """The names in `situations.SITUATIONS` that came about."""
    moves: tuple[Move, ...] = ()
    crash: Crash | None = None
    """If set, the engine is dead and gives no census."""
    syncs: tuple[Sync, ...] = ()
    """Noted only with `--check sync`."""
    variant: tuple[str, ...] = ()
    """Which way it went through the station, as fixed names such as a `Variant`. The digest has
    it, and a search keeps a scenario that takes a new way. No ids, sizes or addresses."""
