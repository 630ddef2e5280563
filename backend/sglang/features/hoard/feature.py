"""The needs of each holder, for the `hoard` check.

Every amount of slack is the engine's own, read as it runs, so that to change one is no finding.
When it is due comes from the forwards, and not from the engine's cursors, which a fault would stop.
"""

import os
from typing import Any

from msgspec.structs import replace

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import Holder, length_of, record_of
from slotsim.backend.sglang.census.reader import reporting
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.features.hoard.locks import WindowLocks
from slotsim.backend.sglang.features.hoard.windows import INTERVAL_VARIABLE, Windows
from slotsim.backend.sglang.source import Function, Hook
from slotsim.backend.sglang.stations import hooks
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.invariants.holds import Census, Need
from slotsim.scenarios.settings import Sim

_BATCH = "managers.schedule_batch:ScheduleBatch"
_SIZING = "mem_cache.allocation_sizing"
_USERS_INTERVAL = os.environ.get(INTERVAL_VARIABLE)


class Hoard(Feature):
    @staticmethod
    def prepare(sim: Sim) -> None:
        interval = getattr(source.find("environ:envs"), INTERVAL_VARIABLE, None)
        if interval is None:
            return
        if (value := sim.window_free_interval or _USERS_INTERVAL) is None:
            interval.clear()
        else:
            interval.set(value)

    def __init__(self, stepper: Stepper, sim: Sim) -> None:
        super().__init__(stepper, sim)
        scheduler, pools = stepper.scheduler, stepper.reader.pools
        self._page_tokens = pools["kv"].unit
        self._ahead = _ahead(scheduler.server_args, self._page_tokens)
        """The tokens for which a decode draws slots before it knows them: drafts, and overlap."""
        self._windows = (
            Windows(scheduler, sim.sliding_window, self._page_tokens) if "swa" in pools else None
        )
        has_tree = stepper.reader.tree.enabled
        self._locks = WindowLocks(stepper, self._windows) if self._windows and has_tree else None
        table = scheduler.req_to_token_pool
        is_lazy = "mamba" in pools and getattr(table, "enable_mamba_extra_buffer_lazy", False)
        self._lazy_interval = scheduler.server_args.mamba_track_interval if is_lazy else 0
        self._longest: dict[str, int] = {}
        """The longest that each session's conversation has been."""

    def holders(self, others: list[Holder]) -> list[Holder]:
        requests, sessions = self.stepper.view.requests, self.stepper.frontend.session_names
        turns = {}
        for request in requests.values():
            if request.session is not None:
                name = sessions[request.session.session_id]
                self._longest[name] = max(self._longest.get(name, 0), length_of(request))
                turns[record_of(request).req_pool_idx] = request
        if self._locks is not None:
            self._locks.see(others, turns)
        holders = []
        for each in others:
            if each.record is None or each.party not in ("request", "session"):
                holders.append(each)
            else:
                request = requests[each.name] if each.party == "request" else turns.get(each.row)
                holders.append(replace(each, needs=self._needs(each, request)))
        return holders

    def amend(self, census: Census) -> Census:
        return census if self._locks is None else reporting(census, self._locks.findings(census))

    def _needs(self, holder: Holder, request: Any) -> dict[str, Need]:
        """`request` is None for a session between its turns."""
        party, name, page = holder.party, holder.name, self._page_tokens
        if holder.row is None:
            # A refusal leaves the state of a streaming session's turn alone, as the session's.
            is_plain = party == "request" and not getattr(request.session, "streaming", False)
            is_waiting = is_plain and name not in self.stepper.admitted
            return {"mamba": Need(party, name, 0, 0, "a request that waits")} if is_waiting else {}
        if party == "session":
            length = self._longest.get(name, holder.allocated_tokens)
        elif request.session is not None:
            length = self._longest[self.stepper.frontend.session_names[request.session.session_id]]
        else:
            length = length_of(request)
        usable = -(-length // page)
        needs = {"kv": Need(party, name, usable, -(-self._ahead // page), "its tokens")}
        if request is None:
            return needs
        if self._windows is not None and (gone := self._windows.gone(request)):
            first = max(length_of(request) - self._windows.tokens - 1, gone) // page
            usable, slack = -(-holder.allocated_tokens // page) - first, first - gone // page
            needs["swa"] = Need(party, name, usable, slack, "its window", spent_first=True)
        if self._lazy_interval and request.session is None:
            # A second tracking slot is drawn as a boundary comes in reach, and the spent one
            # goes back with the result that crosses it.
            past, reach = length % self._lazy_interval, 2 * self._ahead + 1
            is_near = min(past, self._lazy_interval - past) <= reach
            needs["mamba"] = Need(party, name, 2, int(is_near), "its state and its checkpoint")
        return needs

    def _forward(self, real: Function, scheduler: Any, batch: Any, **keywords: Any) -> Any:
        if self._windows is not None:
            prefills, is_cached = batch.forward_mode.is_extend(), self.stepper.reader.tree.enabled
            for index, request in enumerate(batch.reqs):
                if prefills and request not in (batch.decoding_reqs or ()):
                    self._windows.see_chunk(request, batch.prefix_lens[index], is_cached=is_cached)
                else:
                    self._windows.see_decode(request, length_of(request), is_mixed=prefills)
        return real(scheduler, batch, **keywords)

    def _trigger(self, real: Function, *arguments: Any, **keywords: Any) -> Any:
        """The interval at which this batch really frees, wherever it came from."""
        if self._windows is not None:
            interval = keywords.get("eviction_interval", arguments[-1])
            if isinstance(interval, int):
                self._windows.interval = max(self._windows.interval, interval)
        return real(*arguments, **keywords)

    stations = (
        Hook(_forward, hooks.FORWARD),
        Hook(
            _trigger,
            (f"{_BATCH}._window_eviction_trigger", f"{_BATCH}._swa_eviction_trigger"),
            required=False,
        ),
    )


def _ahead(arguments: Any, page_tokens: int) -> int:
    places = f"{_SIZING}:get_decode_ahead", f"{_SIZING}:get_alloc_reserve_per_decode"
    if source.locate(*places):
        return int(source.find(*places)())
    # It has been renamed. This is the most that a release draws: two trees, in whole pages.
    branch = (arguments.speculative_num_steps or 1) + 2 * page_tokens
    branches = arguments.speculative_eagle_topk or 1
    return 2 * max(arguments.speculative_num_draft_tokens or 1, branches * branch)


FEATURE = Hoard
