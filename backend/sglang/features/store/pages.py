"""Our store: pages in memory, behind the interface of SGLang's storage backends.

It keeps to what `HiCacheStorage` asks of a backend. As in SGLang's file backend, a page is its host
pool's flat bytes, and a key that is there is not written again.
"""

import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor

from slotsim.backend.sglang import source
from slotsim.backend.sglang.features.host.pools import pool_name
from slotsim.backend.sglang.features.store.calls import Calls, Slots
from slotsim.backend.sglang.features.store.threads import Thread
from slotsim.scenarios.events import StoreCall

_INTERFACE = "mem_cache.hicache_storage"
_KV = "kv"


def create(*_: object, **__: object) -> "Pages":
    """Takes the place of SGLang's factory, whichever backend that is asked for."""
    return _with_interface()()


@functools.cache
def _with_interface() -> "type[Pages]":
    return type("Store", (Pages, source.find(f"{_INTERFACE}:HiCacheStorage")), {})


class Pages:
    mem_pool_host: Any
    registered_pools: dict[Any, Any]
    """SGLang gives it these two."""

    def __init__(self) -> None:
        self._calls = Calls.newest
        self._pages = self._calls.pages

    def batch_exists(self, keys: Sequence[str], extra_info: object = None) -> int:
        with self._calls.make("lookup", {}, len(keys)) as count:
            return self._found(self._leading(_KV, keys[:count]))

    def batch_exists_v2(
        self, keys: Sequence[str], pool_transfers: Any = None, extra_info: object = None
    ) -> Any:
        """The longest prefix that every pool can restore, and how far each reaches by itself."""
        with self._calls.make("lookup", {}, len(keys)) as count:
            keys = keys[: self._leading(_KV, keys[:count])]
            interface = source.module(_INTERFACE)
            hits, lengths = {interface.PoolName.KV: len(keys)}, set(range(1, len(keys) + 1))
            for transfer in pool_transfers or ():
                own = self._restorable(transfer, keys)
                hits[transfer.name], lengths = max(own, default=0), lengths & own
            hits = {pool: count for pool, count in hits.items() if count}
            result = interface.PoolTransferResult(self._found(max(lengths, default=0)), hits)
            result.restorable_prefix_pages = sorted(lengths)
            return result

    def batch_get(
        self, keys: Sequence[str], target_locations: Sequence[Tensor], target_sizes: object = None
    ) -> list[Tensor | None]:
        with self._calls.make("read", _slots_behind(keys), len(keys)) as count:
            found = [self._pages.get((_KV, key)) for key in keys[:count]]
            pages = [
                None if page is None else target.copy_(page)
                for page, target in itertools.zip_longest(found, target_locations)
            ]
            self._note("read", [page is not None for page in pages])
            return pages

    def batch_set(self, keys: Sequence[str], values: Sequence[Tensor], *_: object) -> bool:
        with self._calls.make("write", _slots_behind(keys), len(keys)) as count:
            for key, page in zip(keys[:count], values, strict=False):
                self._pages.setdefault((_KV, key), page.clone())
            self._note("write", [count == len(keys)])
            return count == len(keys)

    def batch_get_v1(self, keys: Sequence[str], host_indices: Tensor, *_: object) -> list[bool]:
        return self._move("read", [(_KV, self.mem_pool_host, keys, host_indices)])[0]

    def batch_set_v1(self, keys: Sequence[str], host_indices: Tensor, *_: object) -> list[bool]:
        return self._move("write", [(_KV, self.mem_pool_host, keys, host_indices)])[0]

    def batch_get_v2(self, transfers: Any, extra_info: object = None) -> dict[Any, list[bool]]:
        return self._move_pools("read", transfers)

    def batch_set_v2(self, transfers: Any, extra_info: object = None) -> dict[Any, list[bool]]:
        return self._move_pools("write", transfers)

    def exists(self, key: str) -> bool:
        return self.batch_exists([key]) == 1

    def get(self, key: str, target_location: Tensor, *_: object) -> Tensor | None:
        return self.batch_get([key], [target_location])[0]

    def set(self, key: str, value: Tensor, *_: object) -> bool:
        return self.batch_set([key], [value])

    def _leading(self, pool: str, keys: Sequence[str]) -> int:
        gaps = (index for index, key in enumerate(keys) if (pool, key) not in self._pages)
        return next(gaps, len(keys))

    def _restorable(self, transfer: Any, keys: Sequence[str]) -> frozenset[int]:
        """A state or a window needs only the last pages of a prefix, and any other pool all."""
        is_trailing = transfer.hit_policy == "trailing_pages"
        needed = len(transfer.keys or "1") if is_trailing else len(keys)
        pool, run, lengths = pool_name(transfer.name), 0, []
        for length, key in enumerate(keys, 1):
            run = run + 1 if (pool, key) in self._pages else 0
            if run >= min(needed, length):
                lengths.append(length)
        return frozenset(lengths)

    def _move_pools(self, call: StoreCall, transfers: Any) -> dict[Any, list[bool]]:
        parts = [
            (
                pool_name(each.name),
                self.registered_pools[each.name],
                each.keys or (),
                each.host_indices,
            )
            for each in transfers
        ]
        return dict(zip((each.name for each in transfers), self._move(call, parts), strict=True))

    def _move(
        self, call: StoreCall, parts: Sequence[tuple[str, Any, Sequence[str], Tensor | None]]
    ) -> list[list[bool]]:
        """Read into host memory, or write from it. Give each part's outcome, page by page."""
        slots = {name: ids for name, _, _, ids in parts if ids is not None}
        with self._calls.make(call, slots, sum(len(keys) for _, _, keys, _ in parts)) as count:
            outcomes = []
            for name, pool, keys, ids in parts:
                span = getattr(pool, "logical_page_size", pool.page_size)
                # SGLang's own backends refuse slots that do not match their keys.
                starts = (
                    ids[::span].tolist() if ids is not None and len(ids) == span * len(keys) else []
                )
                done = [
                    self._move_page(call, (name, key), pool, start)
                    for key, start in zip(keys[:count], starts, strict=False)
                ]
                count = max(count - len(keys), 0)
                outcomes.append(done + [False] * (len(keys) - len(done)))
                if call == "read":
                    _spoil(pool, itertools.compress(starts, map(operator.not_, outcomes[-1])))
            self._note(call, itertools.chain(*outcomes))
            return outcomes

    def _move_page(self, call: StoreCall, key: tuple[str, str], pool: Any, start: int) -> bool:
        if call == "write" and key not in self._pages:
            self._pages[key] = pool.get_data_page(start, flat=True).clone()
        elif call == "read" and key in self._pages:
            pool.set_from_flat_data_page(start, self._pages[key])
        return key in self._pages

    def _found(self, page_count: int) -> int:
        if not page_count:
            self._calls.reached.add("store-miss")
        return page_count

    def _note(self, call: StoreCall, outcomes: Iterable[bool]) -> None:
        self._calls.reached.add(f"store-{call}" if all(outcomes) else f"store-{call}-short")


def _spoil(pool: Any, starts: Iterable[int]) -> None:
    """A failed read may leave anything in its pages. What they held before may well be right, as
    after a flush, and that would hide an engine that takes them for filled."""
    for start in starts:
        pool.set_from_flat_data_page(start, pool.get_dummy_flat_data_page())


def _slots_behind(keys: Sequence[str]) -> Slots:
    """Where SGLang copies the pages itself, the store sees only keys. Its thread's job has both."""
    job = getattr(Thread.running(), "item", None)
    if job is None or not keys or keys[0] not in job.hash_value:
        return {}
    span = len(job.host_indices) // len(job.hash_value)
    start = job.hash_value.index(keys[0]) * span
    return {_KV: job.host_indices[start : start + len(keys) * span]}
