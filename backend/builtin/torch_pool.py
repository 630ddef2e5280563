"""The torch backend's memory. A handle is an int64 tensor on the device.

Nothing that the engine calls here makes the host wait for the device. Lengths are known from
shapes, ids are only sliced, joined and used as indices, and host values go up without blocking.
"""

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from slotsim.backend.builtin.backlog import Backlog
from slotsim.backend.builtin.config import Settings
from slotsim.backend.builtin.memory import Cargo, Effect, Result, Slots, Work
from slotsim.backend.builtin.torch_census import census_to_host
from slotsim.backend.builtin.torch_copies import TorchCopies
from slotsim.backend.builtin.torch_device import Device
from slotsim.backend.builtin.torch_model import TorchModel
from slotsim.backend.builtin.torch_storage import StateTensors, TorchStorage, convert
from slotsim.invariants.holds import Census


class TorchFreeList:
    def __init__(self, memory: "TorchMemory", size: int) -> None:
        self.memory = memory
        self.ids = memory.device.arange(1, size + 1)

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, count: int) -> Tensor:
        # A view would keep the whole list alive for as long as the slots are held.
        slots, self.ids = self.ids[:count].clone(), self.ids[count:]
        return slots

    def put(self, slots: Tensor) -> None:
        self.ids = self.memory.append_free(self.ids, slots)


class TorchMemory:
    def __init__(self, settings: Settings, device: Device) -> None:
        self.settings = settings
        self.device = device
        # An engine that crashed may have left work that writes to memory which is free by now.
        device.follow("forward", "write", "load")
        self.nothing = device.zeros(0)
        self.dummy = device.zeros(1)
        self.sentinel = self.dummy - 1
        self.storage = TorchStorage(settings, device)
        self.model = TorchModel(settings, self.storage, device)
        self.backlog = Backlog(self.read)
        if settings.host is not None:
            self.copies = TorchCopies(settings.host, self.storage, device)
            self.host = self.copies.host

    def free_list(self, size: int) -> TorchFreeList:
        return TorchFreeList(self, size)

    def append_free(self, free_ids: Tensor, slots: Tensor) -> Tensor:
        return torch.cat([free_ids, slots])

    def join(self, parts: Sequence[Slots]) -> Tensor:
        return torch.cat(list(parts)) if parts else self.nothing

    def gather(self, tensor: Tensor, slots: Tensor) -> Tensor:
        return tensor[slots]

    def map_windows(self, pages: Tensor, windows: Tensor) -> None:
        self.storage.window_of[pages] = windows

    def windows_of(self, pages: Tensor) -> Tensor:
        return self.gather(self.storage.window_of, pages)

    def save_state(self, source: Tensor, cached: Tensor) -> None:
        self.backlog.catch_up(source)
        with self.device.on_stream("forward", source, cached):
            self.copy_states(self.storage.states, source, self.storage.cached_states, cached)

    def copy_states(
        self, origin: StateTensors, sources: Tensor, target: StateTensors, slots: Tensor
    ) -> None:
        temporal = self.gather(origin.temporal, sources)
        target.conv[slots] = self.gather(origin.conv, sources)
        target.temporal[slots] = convert(temporal, target.temporal.dtype)

    def clear_states(self, slots: Tensor) -> None:
        # Assigning a Python 0 would copy it up from the host, and wait.
        self.storage.states.conv.index_fill_(0, slots, 0)
        self.storage.states.temporal.index_fill_(0, slots, 0)

    def track_indices(self, works: Sequence[Work]) -> Tensor:
        """Each work's tracking slot. One with no checkpoint due writes to the dummy slot."""
        return self.join([self.dummy if work.track is None else work.track for work in works])

    def launch(self, works: Sequence[Work]) -> tuple[Effect, Result]:
        drafts = self.settings.decode_tokens
        decodes = [work for work in works if work.tokens is None]
        tables = [self.table(decodes, drafts)] if decodes else []
        chunks = [
            (self.table([work], work.count), self.device.upload(work.tokens))
            for work in works
            if work.tokens is not None
        ]
        downloads: list[Callable[[], list[int]]] = []

        def forward() -> None:
            self.prepare_states(works)
            with self.device.on_stream("forward", *tables, *itertools.chain(*chunks)):
                picked = [self.model.decode(table).flatten() for table in tables]
                picked += [self.model.prefill(table, tokens) for table, tokens in chunks]
                downloads.append(self.device.download(torch.cat(picked)))

        if self.device.has_queue:
            forward()
        effect = _nothing if self.device.has_queue else self.backlog.add(forward, works)
        return effect, lambda: _deal(downloads[0](), works, drafts)

    def copy_out(self, device: Cargo, host: Cargo) -> Effect:
        return self.queued(lambda: self.copies.write(device, host))

    def copy_in(self, host: Cargo, device: Cargo) -> Effect:
        return self.queued(lambda: self.copies.load(host, device))

    def queued(self, start_copy: Callable[[], Effect]) -> Effect:
        """A device takes the copy now, and the simulator's completion waits for the real one."""
        return start_copy() if self.device.has_queue else self.backlog.add(lambda: start_copy()())

    def wait_stream(self, stream: str, other: str) -> None:
        self.device.wait_stream(stream, other)

    def prepare_states(self, works: Sequence[Work]) -> None:
        """Copy the cached states that admissions matched, and clear the slots of the others."""
        storage = self.storage
        sources = [work.copy_source for work in works if work.copy_source is not None]
        if sources:
            cached = self.join(sources)
            slots = self.join([work.state for work in works if work.copy_source is not None])
            with self.device.on_stream("forward", cached, slots):
                self.copy_states(storage.cached_states, cached, storage.states, slots)
        if fresh := [work.state for work in works if work.clear and work.state is not None]:
            slots = self.join(fresh)
            with self.device.on_stream("forward", slots):
                self.clear_states(slots)

    def table(self, works: Sequence[Work], new_count: int) -> Tensor:
        """A forward's input, laid out as `torch_model.py` says, with `new_count` new places."""
        page_size, window = self.settings.page_size, self.settings.sim.sliding_window
        parts, numbers, joined_count = [], [], 0
        for work in works:
            far, last = max(0, work.start - window), max(0, work.start - 1)
            first_page = far // page_size
            parts.append(work.pages[first_page : self.settings.pages_for(work.start + new_count)])
            shift = (joined_count - first_page) * page_size
            joined_count += len(parts[-1])
            track_offset = 0 if work.track is None else work.track_depth - work.start
            places = [far + shift, last + shift, work.start + shift]
            numbers.append([work.start, work.count, track_offset, *places])
        lengths, places_at = self.device.upload(numbers).chunk(2, dim=1)
        new_at = places_at[:, 2:] + self.device.arange(0, new_count)
        positions = torch.cat([places_at[:, :2], new_at], dim=1)
        pages, offsets = (
            self.gather(self.join(parts), positions // page_size),
            positions % page_size,
        )
        windows = self.windows_of(pages) if "swa" in self.settings.sim.pools else pages
        rows = self.join([work.row for work in works])
        states = self.join([self.dummy if work.state is None else work.state for work in works])
        slots = torch.stack([rows, states, self.track_indices(works)], dim=1)
        kv, swa = pages * page_size + offsets, windows * page_size + offsets
        return torch.cat([slots, lengths, kv, swa], dim=1)

    def slots_of(self, ids: Sequence[int]) -> Tensor:
        return self.nothing.new_tensor(ids)

    def stored(self, pool: str, slots: Tensor) -> tuple[Tensor, Tensor]:
        """An id outside the pool is the partition's to report, so here it reads a neighbour."""
        self.device.follow("forward")
        storage, page_size = self.storage, self.settings.page_size
        if pool == "mamba":
            self.backlog.catch_up(slots)
        if pool not in ("kv", "swa"):
            inside = slots.clamp(0, len(storage.cached_states.conv) - 1)
            return slots, storage.read_hashes(storage.cached_states, inside)
        pages = (storage.kv if pool == "kv" else storage.swa).view(-1, page_size)
        hashes = pages[slots.clamp(0, len(pages) - 1)].flatten().long()
        return slots[:, None].expand(-1, page_size).flatten(), hashes

    def to_host(self, census: Census) -> Census:
        self.device.follow("forward")
        return census_to_host(census)

    def read(self, slots: Tensor) -> tuple[int, ...]:
        return tuple(slots.tolist())


def _nothing() -> None:
    """What is left to do at the completion of a forward that a real queue has taken."""


def _deal(picked: list[int], works: Sequence[Work], drafts: int) -> list[list[int]]:
    """Give each work its tokens. Those of the decodes come first, `drafts` to each."""
    decode_count = sum(work.tokens is None for work in works)
    decoded = (picked[line * drafts : (line + 1) * drafts] for line in range(decode_count))
    prefilled = iter(picked[decode_count * drafts :])
    return [[next(prefilled)] if work.tokens else next(decoded)[: work.count] for work in works]
