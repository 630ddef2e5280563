"""The events of a scenario: what clients send, what is injected, and what the runner waits for."""

from typing import Annotated, Literal, Self, cast, get_args

from msgspec import Meta, Struct
from msgspec.structs import replace

from slotsim.scenarios import limits
from slotsim.scenarios.prompts import expand, parse_runs, prompt_length
from slotsim.tokens import TOKEN_LIMIT

Name = Annotated[str, Meta(min_length=1, max_length=limits.MAX_NAME_LENGTH)]
Rounds = Annotated[int, Meta(ge=1, le=limits.MAX_ROUNDS)]
Milliseconds = Annotated[float, Meta(ge=0, le=limits.MAX_VIRTUAL_MS)]
Token = Annotated[int, Meta(ge=0, lt=TOKEN_LIMIT)]
PoolName = Literal["kv", "mamba", "swa"]
HostPoolName = Literal["host-kv", "host-mamba", "host-swa"]
RefusalExit = Literal["budget", "schedule", "gate"]
StoreCall = Literal["lookup", "read", "write"]
WireCall = Literal["wire", "message", "bootstrap"]
Failure = Literal["miss", "partial", "error", "slow", "late"]
Side = Literal["prefill", "decode"]
SIDES: tuple[Side, ...] = get_args(Side)

SLOW_MS = 5000.0
"""Longer than SGLang waits for a store, for the prompts that a scenario has."""
_FAILURES: dict[str, tuple[Failure, ...]] = {
    **dict.fromkeys(get_args(StoreCall), ("miss", "partial", "error", "slow")),
    "wire": ("miss", "partial", "slow", "late"),
    "message": ("slow",),
    "bootstrap": ("miss", "error"),
}
"""What each real call can do. A control message is never lost alone."""
_CALLS_WITH = {"pool": (*get_args(StoreCall), "wire"), "id": ("wire",), "side": ("message",)}


def on_host(pool: str) -> HostPoolName:
    """The name of the host cache's pool that has copies of this one."""
    return cast("HostPoolName", f"host-{pool}")


def on_device(pool: str) -> PoolName:
    """The device's pool of the same kind, whichever tier this one is in."""
    return cast("PoolName", pool.removeprefix("host-"))


class BaseEvent(
    Struct,
    frozen=True,
    kw_only=True,
    omit_defaults=True,
    forbid_unknown_fields=True,
    tag_field="do",
    tag=str.lower,
):
    at: Milliseconds | None = None
    """With a time, the event is a process of its own and races the rest."""

    @property
    def do(self) -> str:
        return str(self.__struct_config__.tag)


class Sided(BaseEvent, frozen=True, kw_only=True):
    side: Side | None = None
    """It reaches only this one of two servers."""


class Routed(Sided, frozen=True, kw_only=True):
    """A router sends it to each server separately."""

    lag_ms: Milliseconds | None = None
    """It reaches the other server too, this much later."""

    def __post_init__(self) -> None:
        if self.lag_ms is not None and self.side is None:
            raise ValueError('lag_ms needs the side that is reached first. Add side = "prefill"')

    @property
    def straggler(self) -> Self:
        """What the other server gets after `lag_ms`."""
        return replace(self, side=SIDES[self.side == "prefill"], lag_ms=None, at=None)


class Submit(Routed, frozen=True):
    """A request arrives. In a session, `prompt` is only the new turn."""

    id: Name
    prompt: str
    generate: Annotated[int, Meta(ge=0, le=limits.MAX_GENERATED_TOKENS)]
    session: Name | None = None
    priority: Annotated[int, Meta(ge=-(2**31), lt=2**31)] | None = None
    stop: tuple[Token, ...] = ()
    n: Annotated[int, Meta(ge=1, le=limits.MAX_SAMPLES)] = 1
    ignore_eos: bool = False
    """No token stops it, not even one in `stop`."""
    cache_salt: Name | None = None
    """It shares cached prefixes only with requests of the same salt."""
    logprob_start: Annotated[int, Meta(ge=0, le=limits.MAX_SCENARIO_TOKENS)] | None = None
    """It wants the prompt's logprobs from this position on, so those tokens must be computed."""
    skip_insert: bool = False
    """It may use the cache, but gives nothing to it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_runs(self.prompt)
        if self.n > 1 and self.session is not None:
            raise ValueError("a session's turn has one answer. Remove n, or session")

    @property
    def tokens(self) -> tuple[int, ...]:
        return expand(parse_runs(self.prompt))

    @property
    def samples(self) -> "tuple[Submit, ...]":
        """A request for each answer. With `n`, they are named `ID#1`, `ID#2` and so on."""
        if self.n == 1:
            return (self,)
        return tuple(replace(self, id=f"{self.id}#{k}", n=1) for k in range(1, self.n + 1))

    @property
    def warm_up(self) -> "Submit":
        """What a front end may send ahead of several samples, to have their prompt cached."""
        return replace(self, id=f"{self.id}#0", generate=0, n=1)

    @property
    def names(self) -> tuple[str, ...]:
        """All by which an engine may know a request of this event."""
        parts = (self.warm_up, *self.samples) if self.n > 1 else (self,)
        return tuple(part.id for part in parts)

    @property
    def token_count(self) -> int:
        """In the prompts and answers of all those requests."""
        length = prompt_length(self.prompt)
        return self.n * (length + self.generate) + length * (self.n > 1)


class Abort(Routed, frozen=True):
    id: Name
    in_forward: bool = False
    """It arrives while the engine waits for a forward, for one that reads its aborts then."""


class AbortAll(Sided, frozen=True, tag="abort_all"):
    """Abort every request that the engine has."""


class Open(BaseEvent, frozen=True):
    session: Name
    streaming: bool = True
    """A streaming session keeps its slots between turns, and a plain one only its tokens."""
    timeout_ms: Annotated[float, Meta(ge=1, le=limits.MAX_VIRTUAL_MS)] | None = None
    """The engine may close it once this long has passed since its last turn arrived."""


class Close(BaseEvent, frozen=True):
    session: Name


class Flush(Sided, frozen=True):
    """Empty the cache and rebuild the pools. An engine with work in hand declines."""

    preempt: bool = False
    """Running requests are retracted first, so that it need not decline."""
    keep_host: bool = False


class Pause(Sided, frozen=True):
    mode: Literal["retract", "in_place"] = "retract"
    running: Literal["keep", "abort", "wait"] = "keep"
    """What becomes of the requests in hand: they go on later, end now, or finish first."""
    sleep: bool = False
    """The device's memory is given up as well, if the requests are retracted."""
    keep_host: bool = False


class Resume(Sided, frozen=True):
    mode: Literal["retract", "in_place"] | None = None
    """Allowed so that a resume can mirror its pause. Both modes resume alike."""


class Until(BaseEvent, frozen=True):
    """Run the engine until the station of this name has served the request `times` times.

    The count goes on from where the last such event for this request and station left it.
    """

    id: Name
    times: Rounds = 1


class Admit(Until, frozen=True):
    pass


class Prefill(Until, frozen=True):
    pass


class Decode(Until, frozen=True):
    pass


class Donate(Until, frozen=True):
    pass


class Finish(Until, frozen=True):
    pass


class Transfer(Until, frozen=True):
    """The station serves a request when it begins a load-back, a read or a write for it."""


class Wait(BaseEvent, frozen=True):
    rounds: Rounds | None = None
    ms: Milliseconds | None = None

    def __post_init__(self) -> None:
        if (self.rounds is None) == (self.ms is None):
            raise ValueError("wait takes one of rounds and ms. Write, say, rounds = 3")


class Refuse(BaseEvent, frozen=True):
    """Injected: refuse the request at its next admission, after the prefix match."""

    id: Name
    exit: RefusalExit = "budget"


class Evict(Sided, frozen=True):
    """Injected: memory pressure, for `count` tokens of `kv` or `swa`, or states of `mamba`."""

    pool: PoolName | HostPoolName
    count: Annotated[int, Meta(ge=1, le=limits.MAX_SLOTS)]

    @property
    def device_pool(self) -> PoolName:
        return on_device(self.pool)

    @property
    def is_on_host(self) -> bool:
        return self.pool != self.device_pool


class Retract(BaseEvent, frozen=True):
    """Injected: retract a running request."""


class Drop(BaseEvent, frozen=True):
    """Injected: drop the tree and reclaim its slots, without rebuilding the pools."""


class Fail(BaseEvent, frozen=True):
    """Injected: the next such call does none of its work, or half, or raises, or lags.

    A `late` write is reported as failed, and lands all the same.
    """

    call: StoreCall | WireCall
    how: Failure = "miss"
    pool: PoolName | None = None
    """Only a call for this pool's pages fails. A lookup is for all pools."""
    id: Name | None = None
    """Only a write for this request fails."""
    side: Side | None = None
    """Only a message on its way to this server is held up."""
    ms: Milliseconds | None = None
    """How long a `slow` call takes, or how long after its report a `late` write lands."""

    def __post_init__(self) -> None:
        if self.how not in (ways := _FAILURES[self.call]):
            named = " or ".join(f'"{way}"' for way in ways)
            raise ValueError(f'a {self.call} call cannot fail by "{self.how}". Use how = {named}')
        for key, calls in _CALLS_WITH.items():
            if getattr(self, key) is not None and self.call not in calls:
                raise ValueError(f"a {self.call} call has no {key}. Remove it")
        if self.ms is not None and self.how not in ("slow", "late"):
            raise ValueError('ms is for a call that lags. Add how = "slow", or remove it')

    @property
    def is_stores(self) -> bool:
        return self.call in get_args(StoreCall)

    @property
    def delay_ms(self) -> float:
        return SLOW_MS if self.ms is None else self.ms


Injection = Refuse | Evict | Retract | Drop | Fail
Message = Submit | Abort | AbortAll | Open | Close | Flush | Pause | Resume | Injection
"""The events that reach a backend. The runner keeps the others to itself."""

Event = Message | Admit | Prefill | Decode | Donate | Finish | Transfer | Wait

EVENT_TYPES: dict[str, type[BaseEvent]] = {
    kind.__struct_config__.tag: kind for kind in get_args(Event)
}
