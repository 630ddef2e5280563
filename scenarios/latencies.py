"""`[sim] latency_ms`: how long the operations of each lane take."""

from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct, to_builtins
from msgspec.structs import replace

from slotsim.scenarios.events import Milliseconds

Lane = Literal["forward", "load", "write", "store", "wire"]
Latency = Milliseconds | Annotated[tuple[Milliseconds, ...], Meta(min_length=1)]
"""One time for every operation, or a time for each in the order of their launch, repeating."""


class Latencies(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A lane that is left out takes its usual time."""

    forward: Latency | None = None
    load: Latency | None = None
    write: Latency | None = None
    store: Latency | None = None
    wire: Latency | None = None

    def given(self) -> dict[Lane, Latency]:
        lanes = ((lane, getattr(self, lane)) for lane in get_args(Lane))
        return {lane: latency for lane, latency in lanes if latency is not None}

    def under(self, other: "Latencies") -> "Latencies":
        """These, with the lanes that the other gives in their place."""
        return replace(self, **to_builtins(other))
