"""Sessions as a feature: what they hold, and the station at which they close."""

from collections.abc import Mapping
from typing import Any

from slotsim.backend.sglang.census.holders import Holder, holder_of, record_of
from slotsim.backend.sglang.census.reader import reporting
from slotsim.backend.sglang.census.tree import UnifiedTree
from slotsim.backend.sglang.clock import CLOCK
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.features.sessions import AWARE
from slotsim.backend.sglang.features.sessions.references import stale_references
from slotsim.backend.sglang.source import Function, Hook
from slotsim.backend.sglang.stations import hooks
from slotsim.backend.sglang.stations.stepper import Stepper, Visit
from slotsim.invariants.holds import Census
from slotsim.scenarios.events import Event, Open
from slotsim.scenarios.settings import Config, Sim

_REAPER_SECONDS = 1.5
"""SGLang looks for sessions whose close it put off about once a second."""


class Sessions(Feature):
    situations = frozenset({"session-turn", "refusal-in-session", "session-close"})

    @staticmethod
    def problem_with(event: Event, config: Config) -> str | None:
        if (
            isinstance(event, Open)
            and event.streaming
            and not config.get("enable_streaming_session")
        ):
            return (
                "Streaming sessions are off: set enable_streaming_session = true in [config], "
                "or streaming = false here."
            )
        return None

    def __init__(self, stepper: Stepper, sim: Sim) -> None:
        super().__init__(stepper, sim)
        self._deferred_closes: dict[str, bool] = {}
        """For each session whose close SGLang put off, whether its reaper has had time to run."""
        tree = stepper.reader.tree
        is_aware = getattr(tree.cache, AWARE, False)
        self._aware_tree = tree if isinstance(tree, UnifiedTree) and is_aware else None
        self._closed: set[str] = set()
        """Those closed before this step, since the close's caller may be the one to release."""

    def holders(self, others: list[Holder]) -> list[Holder]:
        """A turn and its session have the same slots, which count for only one of them."""
        if not (slots := self._slots()):
            return others
        if (names := self.stepper.view.sessions) is not None:
            ids = sorted(self.stepper.frontend.session_ids[name] for name in names)
            slots = {session_id: slots[session_id] for session_id in ids if session_id in slots}
        shared = {id(slot.kv) for slot in slots.values()}
        holders = [each.with_lock_only() if id(each.record) in shared else each for each in others]
        rows = {each.row for each in others}
        for session_id, slot in slots.items():
            name = self.stepper.frontend.session_names[session_id]
            holder = holder_of("session", name, slot, may_hold_lock=True)
            # In older releases a turn works on a copy of the session's fields, which is newer.
            is_copied = holder.record is slot and holder.row in rows
            holders.append(holder.with_lock_only() if is_copied else holder)
        return holders

    def amend(self, census: Census) -> Census:
        if self._aware_tree is None or census.part:
            return census
        ids = self._closed - self.stepper.scheduler.session_controller.sessions.keys()
        closed = {each: self.stepper.frontend.session_names[each] for each in ids}
        return reporting(census, stale_references(self._aware_tree, closed))

    def at_admission(self, request: Any) -> tuple[str, str] | None:
        has_row = record_of(request).req_pool_idx is not None
        return ("session-turn", "refusal-in-session") if has_row else None

    def at_idle(self, on_idle: Function) -> bool:
        if all(self._deferred_closes.values()) or self.stepper.frontend.live:
            return False
        # The engine is not at rest until its reaper has run, so let that much idle time pass.
        self._deferred_closes = dict.fromkeys(self._deferred_closes, True)
        CLOCK.sleep(_REAPER_SECONDS)
        self.stepper.emit(Visit("close", (), on_idle, variant=("deferred",)), partial=True)
        return True

    def _slots(self) -> Mapping[str, Any]:
        cache = self.stepper.scheduler.tree_cache
        slots: Mapping[str, Any] = getattr(getattr(cache, "session", cache), "slots", {})
        return slots

    def _enqueue(
        self, real: Function, scheduler: Any, request: Any, *arguments: Any, **keywords: Any
    ) -> Any:
        """A turn's answer follows from the whole conversation, as SGLang has joined it."""
        (name,) = self.stepper.names([request])
        if name not in self.stepper.requests and request.session is not None:
            sent = self.stepper.frontend.sent[request.rid]
            sent.context = tuple(request.origin_input_ids)
            self.stepper.reach({"plain-turn": sent.parent_rid})
        return real(scheduler, request, *arguments, **keywords)

    def _close(self, real: Function, controller: Any, session_id: str) -> None:
        held = session_id in self._slots()
        asked_before = session_id in self._deferred_closes
        visit = Visit("close", (), real)
        self.stepper.call(visit, controller, session_id)
        deferred = session_id in controller.sessions
        frontend = self.stepper.frontend
        timed_out = frontend.conversations[frontend.session_names[session_id]].is_overdue
        self.stepper.reach({"session-close": held and not deferred})
        self.stepper.reach({"timeout-session": timed_out and not asked_before})
        visit.variant = ("deferred",) if deferred else ()
        if deferred:
            self._deferred_closes.setdefault(session_id, False)
        else:
            self._deferred_closes.pop(session_id, None)
        if not (deferred and asked_before):
            self.stepper.emit(visit, partial=deferred)
        if not deferred:
            self._closed.add(session_id)

    stations = (
        Hook(_enqueue, hooks.ENQUEUE),
        Hook(_close, ("session.session_controller:SessionController._close",)),
    )


FEATURE = Sessions
