"""When SGLang's design has a request give up its lock on the window of its prefix in the tree.

| The request                                                  | Unlocks it                      |
|--------------------------------------------------------------|---------------------------------|
| decodes, with the early unlock on                            | after a window's worth of those |
| waits on a decode server that is sent its window, from 0.5.19 | as it is given its slots        |

A lock that stays is given back when its request ends, but until then nobody can evict those slots.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from slotsim.backend.sglang.census.holders import WINDOW, Holder, Receipt
from slotsim.backend.sglang.features.disaggregation.queues import Queues
from slotsim.backend.sglang.features.hoard.windows import Windows
from slotsim.backend.sglang.features.switches import EARLY_UNLOCK
from slotsim.backend.sglang.features.switches.feature import variable_of
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.invariants.holds import Census, holder_name
from slotsim.invariants.violation import Violation, slots

_ADVICE = "If this engine keeps the lock on purpose, nothing is lost but room"


class _Kept(NamedTuple):
    holder: Holder
    node_id: int
    request: str
    why: str


class WindowLocks:
    def __init__(self, stepper: Stepper, windows: Windows) -> None:
        self._stepper, self._windows = stepper, windows
        scheduler, switch = stepper.scheduler, variable_of(EARLY_UNLOCK)
        cache = scheduler.tree_cache
        self._unlocks_turns = hasattr(cache, "release_swa_prefix_lock")
        """Older releases do not look at the lock that a streaming session keeps for its turn."""
        can_unlock = self._unlocks_turns or hasattr(cache, "dec_swa_lock_only")
        self._switch = switch.name if can_unlock and switch is not None and switch.get() else None
        self._queues = Queues(scheduler, "decode") if _is_sent_windows(scheduler) else None
        self.is_due_early = bool(self._switch or self._queues)
        self._taken: dict[str, tuple[object, int]] = {}
        """Each request's latest lock, and how many decodes it had when that was first seen."""
        self._kept: _Kept | None = None

    def see(self, holders: Sequence[Holder], turns: Mapping[int, Any]) -> None:
        """`turns` are the requests of sessions, by their rows."""
        self._kept = next(self._overdue(holders, turns), None)

    def findings(self, census: Census) -> list[Violation]:
        if (kept := self._kept) is None or not (ids := self._window_at(kept.node_id, census)):
            return []
        holder = holder_name(kept.holder.party, kept.holder.name)
        message = f"{holder} goes on locking {slots('swa', ids)} in the tree, which it cannot use"
        return [Violation("hoard", "swa", ids, message, f"{kept.why}. {_ADVICE}", (kept.request,))]

    def _overdue(self, holders: Sequence[Holder], turns: Mapping[int, Any]) -> Iterator[_Kept]:
        awaited = self._awaited()
        for holder in holders:
            receipt = holder.receipt
            if receipt is None or WINDOW in receipt.skipped_components:
                continue
            if holder.party == "session":
                request = turns.get(holder.row) if holder.row is not None else None
            else:
                is_request = holder.party == "request"
                request = self._stepper.view.requests.get(holder.name) if is_request else None
            if request is None:
                continue
            if request.rid in awaited:
                why = "A decode server is sent a prompt's window, and unlocks the one in its tree"
            elif not (why := self._outlived(request, receipt)):
                continue
            yield _Kept(holder, receipt.node_id, self._stepper.names([request])[0], why)

    def _awaited(self) -> set[str]:
        """One that loads a part from the host takes over the load's lock, which is whole."""
        records = self._queues.records("transfer") if self._queues is not None else ()
        return {
            each.req.rid
            for each in records
            if each.prefix_match is not None and not each.prefix_match.needs_local_restore
        }

    def _outlived(self, request: Any, receipt: Receipt) -> str:
        # A prefix that is shorter than the window has no mark, and SGLang leaves its lock alone.
        if self._switch is None or receipt.window_boundary is None:
            return ""
        if not self._unlocks_turns and getattr(request.session, "streaming", False):
            return ""
        lock = request.retraction_count, receipt.node_id, receipt.window_boundary
        count, taken = self._windows.decode_count(request), self._taken.get(request.rid)
        if taken is None or taken[0] != lock:
            taken = self._taken[request.rid] = lock, count
        # It may be as late as the frees of the request's own window pages.
        count, window, slack = count - taken[1], self._windows.kept, self._windows.interval + 2
        if count <= window + slack:
            return ""
        return (
            f"{self._switch} unlocks them after {window:,} decodes. "
            f"It has had {count:,}, with {slack:,} of slack"
        )

    def _window_at(self, node_id: int, census: Census) -> tuple[int, ...]:
        """The pages of the nodes in the window that ends at this one."""
        (pool,) = (each for each in census.pools if each.name == "swa")
        entries = {entry.name: entry.ids for entry in pool.entries}
        indices = {prefix.name: index for index, prefix in enumerate(census.prefixes)}
        index = indices.get(self._stepper.reader.tree.name_of(node_id), -1)
        ids: list[int] = []
        rest = self._windows.tokens - 1
        while index >= 0 and rest > 0:
            prefix = census.prefixes[index]
            ids += map(int, entries.get(prefix.name, ()))
            index, rest = prefix.parent, rest - len(prefix.tokens)
        return tuple(sorted(ids))


def _is_sent_windows(scheduler: Any) -> bool:
    """Whether it is a decode server that takes each window fresh, as it does with pages."""
    queue = getattr(scheduler, "disagg_decode_prealloc_queue", None)
    is_sent = getattr(queue, "_uses_swa_tail_prealloc", None)
    return is_sent is not None and is_sent()
