"""What each kind of layer reads and writes in a forward. Every model has full attention."""

from abc import ABC, abstractmethod
from typing import Any

from msgspec import Struct

from slotsim.backend.sglang.model.storage import Array


class Computed(Struct, frozen=True, gc=False):
    """The hashes of one forward. The first three lists have an item for each request."""

    starts: list[int]
    """The position of its first new token."""
    seeds: list[int]
    """The hash of its prefix."""
    runs: list[Array]
    """In a prefill or a verify, the hash after each of its new tokens. A decode has none."""
    last: Array
    slot_ids: Array
    """The `kv` slot of each new token of the batch. `hashes` and `terms` are in this order."""
    hashes: Array
    terms: Array


class Layer(ABC):
    """A kind of layer besides full attention, with a pool of its own."""

    has_states = False

    def __init__(self, runner: Any, reached: set[str]) -> None:
        self.runner = runner
        self.reached = reached
        """It may add situations, which go into the next step."""

    @classmethod
    @abstractmethod
    def is_in(cls, runner: Any) -> bool: ...

    @abstractmethod
    def read(self, batch: Any, prefixes: list[Array], seeds: list[int]) -> list[int]:
        """Fold what it reads into each request's hash. `prefixes` are their `kv` slots."""

    @abstractmethod
    def write(self, batch: Any, computed: Computed) -> None: ...
