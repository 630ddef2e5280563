"""What the engine asks of the memory under it. The plain pool and the torch pool both give it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from msgspec import Struct

from slotsim.invariants.holds import Census

Slots: TypeAlias = Any
"""A handle on some slot ids. The engine may slice, join, count and pass it back, but not read it.

On a GPU the ids are on the device, and reading one would make the host wait.
"""


class Work(Struct, frozen=True, kw_only=True, gc=False):
    """One request's part in a forward: `count` tokens, which follow `start` others."""

    row: Slots
    pages: Slots
    windows: Slots | None = None
    """The `swa` page of each of `pages` at the launch. The mapping may change in flight."""
    start: int
    count: int
    tokens: Sequence[int] | None = None
    """None for a decode, whose input is the last forward's output, still in the row."""
    state: Slots | None = None
    copy_source: Slots | None = None
    """A cached state to copy into `state` first."""
    clear: bool = False
    track: Slots | None = None
    """Where to keep the state as it is after `track_depth` tokens."""
    track_depth: int = 0


class Cargo(NamedTuple):
    """The slots at one end of a copy. Either may be `nothing`."""

    pages: Slots
    states: Slots


Effect = Callable[[], None]
"""Does a forward's or a copy's reads and writes, as it completes."""

Result = Callable[[], list[list[int]]]
"""After the effect: the tokens that the forward picked for each of its works."""


class FreeList(Protocol):
    """First in, first out. Like SGLang's, it accepts duplicates and invalid ids in silence."""

    @property
    def ids(self) -> Slots: ...

    def __len__(self) -> int: ...

    def take(self, count: int) -> Slots: ...

    def put(self, slots: Slots) -> None: ...


class Memory(Protocol):
    nothing: Slots
    sentinel: Slots
    """The -1 in a ping-pong entry that has no slot."""

    @property
    def host(self) -> "Memory":
        """The host tier's memory, if there is one."""

    def free_list(self, size: int) -> FreeList:
        """The ids from 1 to `size`. Id 0 is a dummy write target."""

    def join(self, parts: Sequence[Slots]) -> Slots: ...

    def map_windows(self, pages: Slots, windows: Slots) -> None: ...

    def windows_of(self, pages: Slots) -> Slots:
        """The `swa` pages that these `kv` pages lead to at this moment."""

    def save_state(self, source: Slots, cached: Slots) -> None:
        """Copy a request's state to a slot for the tree: an int8 checkpoint, if those are on."""

    def launch(self, works: Sequence[Work]) -> tuple[Effect, Result]:
        """Prepare a forward. The effects must be called in the order of their launches."""

    def copy_out(self, device: Cargo, host: Cargo) -> Effect:
        """Prepare a copy to the host, on the stream `write`."""

    def copy_in(self, host: Cargo, device: Cargo) -> Effect:
        """Prepare a copy to the device, on the stream `load`."""

    def wait_stream(self, stream: str, other: str) -> None:
        """Where streams are real, put one's later work behind all that the other has been given."""

    # The rest serves the census and the trace. The engine calls none of it.

    def slots_of(self, ids: Sequence[int]) -> Slots: ...

    def stored(self, pool: str, slots: Slots) -> tuple[Slots, Any]:
        """The id and the hash of each token or state in these slots."""

    def to_host(self, census: Census) -> Census:
        """The same census, with readable ids and hashes in place of handles."""

    def read(self, slots: Slots) -> tuple[int, ...]: ...
