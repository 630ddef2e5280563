"""A scenario: a configuration, and the events to replay under it."""

from typing import Literal

from msgspec import Struct

from slotsim.scenarios.events import SIDES, Event
from slotsim.scenarios.settings import Config, Sim, has_host_cache
from slotsim.scenarios.sides import config_of

FORMAT = 1

Kind = Literal[
    "crash",
    "foreign-id",
    "double-free",
    "double-owner",
    "leak",
    "lock",
    "counter",
    "race",
    "content",
    "hoard",
    "stall",
    "risk",
    "sync",
]
"""The gravest is first. It stands for a step's cause, since the later ones often follow from it."""
Station = Literal[
    "admit",
    "refuse",
    "prefill",
    "decode",
    "donate",
    "evict",
    "retract",
    "abort",
    "close",
    "flush",
    "drop",
    "transfer",
    "idle",
]


class Replay(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Where the scenario failed. It names only installed backends and published releases."""

    backend: str | None = None
    device: Literal["cpu", "cuda"] | None = None
    engine: str | None = None
    fault: str | None = None
    check: Literal["sync"] | None = None


class Expect(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What it showed there. A key that is left out matches anything."""

    kind: Kind | tuple[Kind, ...] | None = None
    pool: str | None = None
    station: Station | None = None


class Scenario(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    title: str = ""
    events: tuple[Event, ...]
    sim: Sim = Sim()
    config: Config = {}
    replay: Replay = Replay()
    expect: Expect | None = None

    @property
    def has_host_cache(self) -> bool:
        """On either server, where there are two."""
        tiers = {"store": self.sim.store, "connector": self.sim.connector}
        return any(has_host_cache(tiers | config) for config in self.server_configs)

    @property
    def server_configs(self) -> list[Config]:
        if not self.sim.disaggregated:
            return [self.config]
        return [config_of(self.config, side) for side in SIDES]
