"""The reference backend's memory. A handle is an `array("q")` of ids, never changed once made."""

from array import array
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slotsim.backend.builtin.backlog import Backlog
from slotsim.backend.builtin.config import Settings
from slotsim.backend.builtin.memory import Cargo, Effect, Result, Slots, Work
from slotsim.backend.builtin.plain_model import PlainModel, Storage
from slotsim.invariants.holds import Census


class PlainFreeList:
    def __init__(self, size: int) -> None:
        self._ids = array("q")
        self._ids.frombytes(np.arange(1, size + 1, dtype=np.int64).data.cast("B"))
        self._taken = 0
        """Ids leave from the front. Closing the gap each time would move the whole list."""

    @property
    def ids(self) -> Slots:
        return self._ids[self._taken :]

    def __len__(self) -> int:
        return len(self._ids) - self._taken

    def take(self, count: int) -> Slots:
        slots = self._ids[self._taken : self._taken + count]
        self._taken += count
        if 8 * self._taken > len(self._ids):
            del self._ids[: self._taken]
            self._taken = 0
        return slots

    def put(self, slots: Slots) -> None:
        self._ids += slots


class PlainMemory:
    host: "PlainMemory"

    def __init__(self, settings: Settings) -> None:
        self.nothing: Slots = array("q")
        self.sentinel: Slots = array("q", [-1])
        self.storage = Storage(settings)
        self.model = PlainModel(settings, self.storage)
        self.backlog = Backlog(self.read)
        if settings.host is not None:
            self.host = PlainMemory(settings.host)

    def free_list(self, size: int) -> PlainFreeList:
        return PlainFreeList(size)

    def join(self, parts: Sequence[Slots]) -> Slots:
        return array("q", b"".join(parts))

    def map_windows(self, pages: Slots, windows: Slots) -> None:
        self.storage.window_of.put(pages, windows)

    def windows_of(self, pages: Slots) -> Slots:
        return array("q", self.storage.window_of.take(np.frombuffer(pages, np.int64)).tobytes())

    def save_state(self, source: Slots, cached: Slots) -> None:
        self.backlog.catch_up(source)
        self.storage.cached_states[cached[0]] = self.storage.states[source[0]]

    def launch(self, works: Sequence[Work]) -> tuple[Effect, Result]:
        picked: list[list[int]] = []
        return self.backlog.add(lambda: picked.extend(self.forward(works)), works), lambda: picked

    def forward(self, works: Sequence[Work]) -> list[list[int]]:
        storage = self.storage
        for work in works:
            if work.state is not None and work.copy_source is not None:
                storage.states[work.state[0]] = storage.cached_states[work.copy_source[0]]
            if work.state is not None and work.clear:
                storage.states[work.state[0]] = 0
        return [self.model.forward(work) for work in works]

    def copy_out(self, device: Cargo, host: Cargo) -> Effect:
        return self.backlog.add(lambda: _copy(self.storage, device, self.host.storage, host))

    def copy_in(self, host: Cargo, device: Cargo) -> Effect:
        return self.backlog.add(lambda: _copy(self.host.storage, host, self.storage, device))

    def wait_stream(self, stream: str, other: str) -> None:
        """The simulator's streams are the only ones."""

    def slots_of(self, ids: Sequence[int]) -> Slots:
        return array("q", ids)

    def stored(self, pool: str, slots: Slots) -> tuple[Slots, NDArray[np.int64]]:
        ids = np.frombuffer(slots, np.int64)
        if pool == "mamba":
            self.backlog.catch_up(slots)
        if pool not in ("kv", "swa"):
            return ids, self.storage.cached_states.take(ids, mode="clip")
        pages = self.storage.kv if pool == "kv" else self.storage.swa
        hashes = pages.take(ids, axis=0, mode="clip").ravel()
        return (ids if len(hashes) == len(ids) else ids.repeat(pages.shape[1])), hashes

    def to_host(self, census: Census) -> Census:
        return census

    def read(self, slots: Slots) -> tuple[int, ...]:
        return tuple(slots)


def _copy(origin: Storage, source: Cargo, destination: Storage, target: Cargo) -> None:
    destination.kv[target.pages] = origin.kv[source.pages]
    destination.states[target.states] = origin.states[source.states]
