"""When SGLang's design has a request give up its lock on the window of its prefix in the tree.

| The request                                       | Unlocks it                        |
|---------------------------------------------------|-----------------------------------|
| decodes, with the early unlock on                 | after a window's worth of decodes |
| waits on a decode server that is sent its window  | as it is given its slots          |

A lock that stays is given back when its request ends, but until then nobody can evict those slots.
One that goes too soon does harm only if an eviction then comes, which few runs have.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from slotsim.backend.sglang.census.holders import WINDOW, Holder, Receipt, length_of
from slotsim.backend.sglang.features.disaggregation.queues import Queues
from slotsim.backend.sglang.features.hoard.windows import Windows
from slotsim.backend.sglang.features.switches import EARLY_UNLOCK
from slotsim.backend.sglang.features.switches.feature import variable_of
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.invariants.holds import Census, holder_name
from slotsim.invariants.violation import Violation, slots

_ADVICE = "If this engine keeps the lock on purpose, nothing is lost but room"
_LENGTH_LAG = 2
"""With overlap, the token that a forward takes is not in its request's answer yet."""


class _Wrong(NamedTuple):
    holder: Holder
    node_id: int
    request: Any
    note: str
    is_kept: bool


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
        self._taken: dict[str, tuple[object, int]] = {}
        """Each request's latest lock, and how many decodes it had when that was first seen."""
        self._wrong: list[_Wrong] = []

    def see(self, holders: Sequence[Holder], turns: Mapping[int, Any]) -> None:
        """`turns` are the requests of sessions, by their rows."""
        self._wrong, requests = [], self._stepper.view.requests
        awaited = () if self._queues is None else _awaited(self._queues)
        may_be_due = bool(self._switch or awaited)
        for holder in holders:
            if (receipt := holder.receipt) is None:
                continue
            is_kept = WINDOW not in receipt.skipped_components
            if is_kept and not may_be_due:
                continue
            if holder.party == "session":
                request = None if holder.row is None else turns.get(holder.row)
            else:
                request = requests.get(holder.name) if holder.party == "request" else None
            if request is None:
                continue
            if not is_kept:
                note = self._still_read(request, holder)
            elif request.rid in awaited:
                note = "A decode server is sent a prompt's window, and unlocks the one in its tree"
            else:
                note = self._outlived(request, receipt)
            if note:
                self._wrong.append(_Wrong(holder, receipt.node_id, request, note, is_kept))

    def findings(self, census: Census) -> list[Violation]:
        """One is enough, but a node may have no window pages left to be wrong about."""
        for wrong in self._wrong:
            if ids := self._window_at(wrong.node_id, census):
                return [self._describe(wrong, ids)]
        return []

    def _describe(self, wrong: _Wrong, ids: tuple[int, ...]) -> Violation:
        holder, pages = holder_name(wrong.holder.party, wrong.holder.name), slots("swa", ids)
        requests = self._stepper.names([wrong.request])
        if wrong.is_kept:
            message = f"{holder} goes on locking {pages} in the tree, which it cannot use"
            return Violation("hoard", "swa", ids, message, f"{wrong.note}. {_ADVICE}", requests)
        message = f"{holder} has unlocked {pages} in the tree, though its window is not past them"
        return Violation("lock", "swa", ids, message, wrong.note, requests)

    def _still_read(self, request: Any, holder: Holder) -> str:
        length = length_of(request)
        start = length + _LENGTH_LAG - self._windows.tokens
        if request.finished() or holder.borrowed_tokens <= max(start, 0):
            return ""
        return (
            f"Its window is the last {self._windows.tokens:,} of {length:,} tokens, and the first "
            f"{holder.borrowed_tokens:,} are the tree's, which may evict them now"
        )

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


def _awaited(queues: Queues) -> Collection[str]:
    """Those with a hit. One that loads a part from the host takes over the load's whole lock."""
    return {
        each.req.rid
        for each in queues.records("transfer")
        if (hit := each.prefix_match) and hit.l1_prefix_len and not hit.needs_local_restore
    }


def _is_sent_windows(scheduler: Any) -> bool:
    """Whether it is a decode server that takes each window fresh, as it does with pages."""
    queue = getattr(scheduler, "disagg_decode_prealloc_queue", None)
    is_sent = getattr(queue, "_uses_swa_tail_prealloc", None)
    return is_sent is not None and is_sent()
