"""A fork of SGLang 1.0.1 with four parts of its own, and the plugin that declares them.

A run switches one part on, with or without a bug in it. It acts after each batch's results.
"""

import contextlib
import functools
from unittest import mock

from slotsim.backend.sglang import forks, source
from slotsim.sim.blame import examine

SCHEDULER = "managers.scheduler:Scheduler"


class Adapters:
    """A pool of the fork's own: each request takes one of its slots."""

    def __init__(self):
        self.capacity, self.unused = 8, list(range(8))


def cached_node(scheduler):
    nodes = list(scheduler.tree_cache.root_node.children.values())
    return nodes[0].id if nodes else None


def prefetch(scheduler, batch, has_bug):
    """Lock a cached prefix while any request decodes."""
    cache, locks = scheduler.tree_cache, vars(scheduler).setdefault("prefetches", {})
    if any(not request.finished() for request in batch.reqs):
        if not locks and (node := cached_node(scheduler)):
            locks[node] = cache.lock(node)
    elif locks:
        _, lock = locks.popitem()
        if not has_bug:
            cache.unlock(lock)


def never_released(scheduler, batch, has_bug):
    """As `prefetch`, but with its bug it keeps both the lock and its record of it."""
    if not has_bug or any(not request.finished() for request in batch.reqs):
        prefetch(scheduler, batch, False)


def pin(scheduler, batch, has_bug):
    """Keep the first cached prefix for good, in the words of the older releases."""
    cache = scheduler.tree_cache
    if not hasattr(scheduler, "pinned") and (node := cached_node(scheduler)):
        scheduler.pinned = (node, cache.inc_lock_ref(node).to_dec_params())
        if has_bug:
            cache.inc_lock_ref(node)


def compact(scheduler, batch, has_bug):
    """Hold a page in a local variable while the tree evicts."""
    allocator = scheduler.token_to_kv_pool_allocator
    scratch = allocator.alloc(1)
    scheduler.tree_cache.evict(source.find("mem_cache.base_prefix_cache:EvictParams")(num_tokens=1))
    if not has_bug:
        allocator.free(scratch)


def compaction(scheduler, batch, has_bug):
    scheduler.compact(batch, has_bug)


def adapters(scheduler, batch, has_bug):
    for request in batch.reqs:
        if not request.finished() and request.adapter_slot is None:
            request.adapter_slot = scheduler.adapters.unused.pop()


def patch():
    """What the fork's source has. Outside a run with one of its parts, none of it is used."""
    source.find(SCHEDULER).compact = compact
    source.find("managers.scheduler:Req").adapter_slot = None


def register():
    patch()
    forks.register_lock("prefetch", lambda scheduler: getattr(scheduler, "prefetches", None))
    forks.register_pin("system prompt", lambda scheduler: getattr(scheduler, "pinned", None))
    forks.register_station("sglang.srt.managers.scheduler:Scheduler.compact", "evict")
    forks.register_pool(
        "adapter",
        lambda scheduler: getattr(scheduler, "adapters", None),
        size=lambda pool: pool.capacity,
        free=lambda pool: pool.unused,
        held=lambda request: request.adapter_slot,
    )


def run(part, has_bug, scenario, engine):
    kind = source.find(SCHEDULER)
    if not hasattr(kind, "compact"):
        patch()
    results, start = kind.process_batch_result, kind.__init__
    pools = []

    def with_part(scheduler, batch, result):
        results(scheduler, batch, result)
        part(scheduler, batch, has_bug)

    @functools.wraps(start)
    def with_adapters(scheduler, *arguments, **keywords):
        start(scheduler, *arguments, **keywords)
        scheduler.adapters = Adapters()
        pools.append(scheduler.adapters)

    request_kind = source.find("managers.scheduler:Req")
    owned = request_kind.owned_kv_len

    def giving_back(request):
        if request.finished() and request.adapter_slot is not None:
            pools[-1].unused += [] if has_bug else [request.adapter_slot]
            request.adapter_slot = None
        return owned(request)

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(kind, "process_batch_result", with_part))
        if part is adapters:
            stack.enter_context(mock.patch.object(kind, "__init__", with_adapters))
            stack.enter_context(mock.patch.object(request_kind, "owned_kv_len", giving_back))
        return examine(engine, scenario)


def declaring(declare, scenario, engine):
    """The error of a wrong declaration, after which the worker is as it was."""
    from slotsim.backend.sglang.census import extras

    with mock.patch.object(extras, "LOCKS", []), mock.patch.dict(extras.POOLS):
        eval(declare, vars(forks))
        return examine(engine, scenario)
