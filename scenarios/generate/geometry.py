"""What an engine tells the generator and the shrinker about its settings. They know no engine."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

from msgspec import Struct, to_builtins

from slotsim.scenarios.events import PoolName
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.settings import Config, Sim, Value


class Shape(Struct, frozen=True, kw_only=True):
    """The capacities and boundaries of one configuration, at which traffic is aimed."""

    pool_tokens: int = 4096
    """How many tokens fit in the pool."""
    page_tokens: int = 1
    chunk_tokens: int = 0
    """The most that one prefill takes, if prompts are cut into chunks."""
    boundaries: tuple[int, ...] = (16,)
    """Other lengths at whose multiples the engine acts. One that is repeated is likelier."""
    running_requests: int = 4
    pools: tuple[PoolName, ...] = ("kv",)
    """Those that a scenario can evict from."""
    state_slots: int = 0
    scan_tokens: int = 0
    """A prefill can cache a recurrent state only at a multiple of this."""
    track_tokens: int = 0
    """A decode tracks a state at each multiple of this."""
    drafts: int = 0
    has_sessions: bool = False
    has_priorities: bool = False
    host_tokens: int = 0
    """How many tokens fit in the host cache, if there is one."""
    writes_on_hit: bool = False
    """The host gets a prefix only once it has been asked for again."""
    writes_on_eviction: bool = False
    """The host gets a prefix only as the device evicts it."""
    prefetch_tokens: int = 0
    """The fewest tokens that are read from the store, if there is one."""
    decode_tokens: int = 0
    """How many tokens fit in the decode server's pool, if there are two servers."""
    lacks: frozenset[str] = frozenset()
    """Events and options that the engine takes, but not under these settings."""
    favoured: frozenset[str] = frozenset()
    """Options without which one of these settings does nothing."""


class Theme(Struct, frozen=True):
    """A feature, and what switches it on."""

    words: str
    """A pattern for code that serves it, in text whose words are split apart and in lower case."""
    settings: Mapping[str, Sequence[Any]] = {}
    events: tuple[str, ...] = ()


Variants = Callable[[Sim, Config, Set[str]], Iterable[Config]]
"""Other configurations for the same traffic. The last argument has the keys that are held."""


def _nothing(*_: object) -> tuple[()]:
    return ()


def _as_given(_: Sim, config: Mapping[str, Value]) -> Config:
    return dict(config)


def _plain_shape(*_: object) -> Shape:
    return Shape()


def _always(_: object) -> bool:
    return True


class Geometry(Struct, frozen=True, kw_only=True):
    """The default one goes to workers with a plan, so its functions have names, and pickle."""

    draw: Callable[[Draft], object] = _nothing
    """Draw settings that the engine starts with. Tight pools take the paths that go wrong."""
    tune: Callable[[Draft], object] = _nothing
    """Draw the rare keys of `[config]` that no traffic depends on. A variation can gain them."""
    complete: Callable[[Sim, Mapping[str, Value]], Config] = _as_given
    """The `[config]` with every default filled in."""
    shape: Callable[[Sim, Config], Shape] = _plain_shape
    """It is given a complete `[config]`."""
    sizes: tuple[str, ...] = ()
    """Keys that shrinking never leaves out, since a tight pool needs fewer events to fill."""
    tighter: Variants = _nothing
    """With smaller pools, for shrinking."""
    for_model: Callable[[Sim, Mapping[str, Value]], Config] = _as_given
    """The `[config]` less the keys of pools that this model lacks, for shrinking."""
    retimed: Variants = _nothing
    """With the same pools, but other batches and orders. The gate tries these on the base."""
    aimed_at: tuple[str, ...] = ()
    """Keys that traffic is drawn for, and that stay when its other settings are drawn again."""
    themes: Mapping[str, Theme] = {}
    go_together: Callable[[Mapping[str, Any]], bool] = _always
    """Whether the engine starts with the settings of several themes at once."""
    displaced: Callable[[Config, Mapping[str, Any]], Iterable[str]] = _nothing
    """The keys of a `[config]` that set, under another name, what the held keys set."""
    two_server_keys: str = ""
    """A pattern for the keys of `[config]` that only two servers read."""

    def shape_of(self, sim: Sim, config: Mapping[str, Value]) -> Shape:
        return self.shape(sim, self.complete(sim, config))

    def starts_with(self, sim: Sim, config: Config) -> bool:
        """By the generator's rules, which are stricter than the engine's. Defaults ask nothing."""
        return self.go_together({"model": sim.model, **to_builtins(sim), **config})
