"""The stand-in model on the host. It knows a prefix only by what the request's slots hold."""

import numpy as np

from slotsim.backend.builtin.config import Settings
from slotsim.backend.builtin.memory import Work
from slotsim.tokens import MODULUS, next_token, running_hashes, term


class Storage:
    """One hash for each token and each state, by slot id."""

    def __init__(self, settings: Settings) -> None:
        page_count = settings.page_count + 1
        window_count = page_count if "swa" in settings.sim.pools else 0
        self.kv = np.zeros((page_count, settings.page_size), np.int64)
        self.swa = np.zeros((window_count, settings.page_size), np.int64)
        self.window_of = np.zeros(window_count, np.int64)
        self.states = self.cached_states = np.zeros(settings.state_count + 1, np.int64)
        if settings.checkpoint_count:
            self.cached_states = np.zeros(settings.checkpoint_count + 1, np.int64)
        self.last_token = np.zeros(settings.row_count + 1, np.int64)


class PlainModel:
    def __init__(self, settings: Settings, storage: Storage) -> None:
        self.settings = settings
        self.storage = storage

    def forward(self, work: Work) -> list[int]:
        hashes = self.decode(work) if work.tokens is None else self.prefill(work)
        picked = [next_token(hashed) for hashed in (hashes[-1:] if work.tokens else hashes)]
        self.storage.last_token[work.row[0]] = picked[-1]
        if work.state is not None:
            self.storage.states[work.state[0]] = hashes[-1]
        if work.track is not None:
            self.storage.states[work.track[0]] = hashes[work.track_depth - work.start - 1]
        return picked

    def prefix_hash(self, work: Work) -> int:
        storage, page_size = self.storage, self.settings.page_size
        if work.state is not None:
            return int(storage.states.item(work.state[0]))
        if work.start == 0:
            return 0
        index, offset = divmod(work.start - 1, page_size)
        hashed: int = storage.kv.item(work.pages[index], offset)
        if work.windows is not None:
            # The far end of the window adds nothing, as long as it is still the request's.
            index, offset = divmod(max(0, work.start - self.settings.sim.sliding_window), page_size)
            hashed += storage.swa.item(work.windows[index], offset)
            hashed -= storage.kv.item(work.pages[index], offset)
        return hashed % MODULUS

    def prefill(self, work: Work) -> list[int]:
        storage = self.storage
        hashes = running_hashes(work.tokens or (), start=work.start, seed=self.prefix_hash(work))
        positions = np.arange(work.start, work.start + work.count)
        indices, offsets = np.divmod(positions, self.settings.page_size)
        pages = np.frombuffer(work.pages, np.int64)[indices]
        storage.kv[pages, offsets] = hashes
        if work.windows is not None:
            storage.swa[np.frombuffer(work.windows, np.int64)[indices], offsets] = hashes
        listed: list[int] = hashes.tolist()
        return listed

    def decode(self, work: Work) -> list[int]:
        storage = self.storage
        hashed, token = self.prefix_hash(work), storage.last_token.item(work.row[0])
        hashes = []
        for position in range(work.start, work.start + work.count):
            hashed = (hashed + term(token, position)) % MODULUS
            token = next_token(hashed)
            index, offset = divmod(position, self.settings.page_size)
            storage.kv[work.pages[index], offset] = hashed
            if work.windows is not None:
                storage.swa[work.windows[index], offset] = hashed
            hashes.append(hashed)
        return hashes
