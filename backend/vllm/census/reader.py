"""Take the census of one engine."""

import functools
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from slotsim.backend.vllm.census.blocks import ids_of, read_pool
from slotsim.backend.vllm.census.keys import Keys
from slotsim.backend.vllm.census.needs import needs_of
from slotsim.backend.vllm.census.offloading import OffloadingHost
from slotsim.backend.vllm.census.simple import SimpleHost
from slotsim.backend.vllm.census.touched import TouchedKeys
from slotsim.backend.vllm.settings import DEVICE_POOL
from slotsim.backend.vllm.worker.runner import Runner
from slotsim.backend.vllm.worker.transfers import OffloadingLink
from slotsim.invariants.holds import Census, Hold, Need, Part
from slotsim.invariants.violation import Violation, slots

_MOST_STORES = 24


class Reader:
    def __init__(self, core: Any, runner: Runner) -> None:
        self._scheduler, self._runner = core.scheduler, runner
        self._manager = core.scheduler.kv_cache_manager
        self._drafts, self._depth = core.vllm_config.num_speculative_tokens, core.batch_queue_size
        self.block_pool = self._manager.block_pool
        self.keys = Keys(runner.groups, self.block_pool.hash_block_size)
        self.host: OffloadingHost | SimpleHost | None = None
        if isinstance(link := runner.link, OffloadingLink):
            self.host = OffloadingHost(core.scheduler.connector, link, self.keys)
        elif link is not None:
            self.host = SimpleHost(core.scheduler.connector, link, self.keys)

    @functools.cached_property
    def _touched(self) -> TouchedKeys:
        return TouchedKeys(self.block_pool, self._runner.model.memory)

    def census(self, *, is_planning: bool, in_part: bool = False) -> Census:
        """While it plans a batch, the scheduler caches blocks that the batch has yet to fill."""
        model, holds, others = self._runner.model, list(self._holds()), []
        if self.host is not None:
            transfers, host = self.host.read()
            holds += transfers
            others.append(host)
        memory = None if is_planning else model.memory
        touched = self._touched if in_part else None
        device = read_pool(DEVICE_POOL, self.block_pool, holds, self.keys, memory, touched)
        device = replace(
            device,
            needs=() if is_planning else list(self._needs()),
            misreads=model.misreads[:1],
            reported=[*device.reported, *model.violations[:1], *self._churn()],
        )
        return Census([device, *others], self.keys.prefixes, Part((), ()) if in_part else None)

    def has_holds(self) -> bool:
        return any(self._holds()) or bool(self.host and self.host.read()[0])

    def _holds(self) -> Iterator[Hold]:
        """A table that outlives its request holds nothing, so its blocks are a leak."""
        scheduler = self._scheduler
        for number, manager in enumerate(self._manager.coordinator.single_type_managers):
            for name, table in manager.req_to_blocks.items():
                if table and name in scheduler.requests:
                    yield Hold("request", name, ids_of(table), "shared", number)
            for pair in manager._pending_cow_copies:
                yield Hold("transfer", "copy-on-write", ids_of(pair), "pin")
        for fence, blocks in scheduler.deferred_frees:
            yield Hold("deferred", f"behind batch {fence}", ids_of(blocks), "pin")
        for name, blocks in getattr(self._manager, "_partial_tail_pins", {}).items():
            yield Hold("transfer", f"tail of {name}", ids_of(blocks), "pin")

    def _churn(self) -> Iterator[Violation]:
        """The runner would call this a stall too, but only after a hundred thousand steps."""
        link = self._runner.link
        for block, count in link.store_counts.most_common(1) if link else ():
            if count >= _MOST_STORES:
                message = (
                    f"the engine never goes idle: it has copied {slots(DEVICE_POOL, (block,))} "
                    f"to the host {count} times with no forward in between"
                )
                yield Violation("stall", None, (), message)

    def _needs(self) -> Iterator[Need]:
        runner = self._runner
        for request in self._scheduler.running:
            if (row := runner.rows.get(request.request_id)) is not None and row.starts:
                yield from needs_of(row, runner.groups, self._drafts, self._depth)
