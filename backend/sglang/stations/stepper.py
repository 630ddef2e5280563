"""Turn calls in SGLang's event loop into steps.

The loop runs in a greenlet. The hooks say which stations it is inside, and hand each step out
from wherever they are in its call stack, which then waits until the runner asks for the next.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import greenlet
from msgspec import Struct
from msgspec.structs import replace

from slotsim.backend.operations import Space
from slotsim.backend.protocol import Await, Skipped, Turn
from slotsim.backend.sglang import device
from slotsim.backend.sglang.census.holders import Holder, request_holders
from slotsim.backend.sglang.census.reader import CensusReader
from slotsim.backend.sglang.excuses import Excuses
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.frontend import Frontend
from slotsim.backend.sglang.launch import Server
from slotsim.backend.sglang.model.forward import StandInAttention
from slotsim.backend.sglang.model.layout import DRAFT_KV, WINDOW_MAPPING
from slotsim.backend.sglang.moves import MoveRecorder
from slotsim.backend.sglang.source import Function
from slotsim.backend.sites import site_of
from slotsim.invariants.holds import Census, Scope
from slotsim.invariants.step import Crash, Step
from slotsim.scenarios import events
from slotsim.scenarios.scenario import Station
from slotsim.scenarios.settings import Sim


class Visit(Struct):
    """A station that the loop is inside."""

    station: Station
    requests: tuple[str, ...]
    function: Function
    whole: bool = True
    """No census holds until it ends, so the stations that it calls give no steps of their own."""
    variant: tuple[str, ...] = ()
    injected: bool = False


class View(Struct, frozen=True):
    """Whom a census reads."""

    requests: Mapping[str, Any]
    sessions: Collection[str] | None
    """By the scenario's names. None is all of them."""


class Stepper:
    """The state that the hooks share during one run."""

    def __init__(
        self,
        server: Server,
        features: Sequence[type[Feature]],
        sim: Sim,
        frontend: Callable[[Server, Excuses], Frontend],
        *,
        record: bool,
        is_fork: bool,
        muted: Collection[Station],
    ) -> None:
        self.scheduler = scheduler = server.scheduler
        self.reader = CensusReader(scheduler, [pool for kind in features for pool in kind.pools])
        self.device = device.current()
        self._name_spaces()
        excuses = Excuses(server, self.reader.pools.values(), is_fork=is_fork)
        self.frontend = frontend(server, excuses)
        self.attention: StandInAttention = scheduler.tp_worker.model_runner.attn_backend
        outer = scheduler.token_to_kv_pool_allocator
        self._recorder = MoveRecorder(list(self.reader.pools.values()), outer) if record else None
        self.requests: dict[str, Any] = {}
        """SGLang's record of each request that may hold slots, by the scenario's name."""
        self.view = View(self.requests, None)
        """Everyone, except while a part of a census is read."""
        self.needs_whole = False
        """A whole census has a finding, which a part may not show."""
        self.admitted: set[str] = set()
        """Those admitted since the last forward."""
        self.visits: list[Visit] = []
        self.reached = self.attention.reached
        self.inbox: list[events.Message] = []
        self.refusals: set[str] = set()
        self.retractions: list[events.Retract] = []
        self.pending_refusal: Visit | None = None
        self.stepped_this_turn = True
        self._muted = muted
        self.features = {kind: kind(self, sim) for kind in features}
        self._add_holders, self._amend = self._own("holders"), self._own("amend")
        self._after_step, self._queued = self._own("after_step"), self._own("queued")

    def _own(self, method: str) -> list[Function]:
        """This method of each feature that has one of its own. They run at every step."""
        return [
            getattr(feature, method)
            for kind, feature in self.features.items()
            if getattr(kind, method) is not getattr(Feature, method)
        ]

    def _name_spaces(self) -> None:
        """A forward goes to tokens, and a census counts pages."""
        spaces, page = self.device.lanes.races.spaces, self.reader.pools["kv"].unit
        for name, pool in self.reader.pools.items():
            spaces.setdefault(name, Space(name, getattr(pool, "unit", 1)))
        spaces[WINDOW_MAPPING] = Space("kv", page, "the window's mapping")
        spaces[DRAFT_KV] = Space("kv", page, "the draft model's KV")

    def holders(self) -> list[Holder]:
        holders = request_holders(self.view.requests, self.admitted)
        for add_holders in self._add_holders:
            holders = add_holders(holders)
        return holders

    def census(self, *, idle: bool) -> Census:
        return self._amended(self.reader.read(self.holders(), idle=idle))

    def census_of(self, scope: Scope, *, idle: bool) -> Census:
        """It leaves out the requests that only wait, the sessions at rest, and most nodes."""
        names = self.frontend.request_names
        busy = {names[each.rid] for each in _batched(self.scheduler) + self.queued_elsewhere()}
        busy = {name for name in busy | self.admitted if name in self.requests}
        scope = replace(scope, holders={*scope.holders, *self.reader.overwritten()})
        wanted = sorted(busy | scope.names_of("request"))
        requests = {name: self.requests[name] for name in wanted if name in self.requests}
        turns = {
            name: self.frontend.session_names[request.session.session_id]
            for name, request in requests.items()
            if request.session is not None
        }
        everyone = self.view
        self.view = View(requests, {*turns.values(), *scope.names_of("session")})
        try:
            holders = self.holders()
        finally:
            self.view = everyone
        at_work = {f"request {name}" for name in busy}
        at_work |= {f"session {turns[name]}" for name in busy if name in turns}
        return self._amended(self.reader.read_part(holders, scope.nodes, at_work, idle=idle))

    def _amended(self, census: Census) -> Census:
        for amend in self._amend:
            census = amend(census)
        return census

    def queued_elsewhere(self) -> list[Any]:
        return [request for queued in self._queued for request in queued()]

    def names(self, requests: Iterable[Any]) -> tuple[str, ...]:
        names = self.frontend.request_names
        return tuple([names[request.rid] for request in requests])

    def reach(self, situations: dict[str, object]) -> None:
        self.reached.update(name for name, came_about in situations.items() if came_about)

    def inside(self, station: Station) -> bool:
        return any(visit.station == station for visit in self.visits)

    def call(self, visit: Visit, *arguments: Any, **keywords: Any) -> Any:
        """Run the station's function. If that raises, the visit stays, to name the station."""
        depth = len(self.visits)
        self.visits.append(visit)
        result = visit.function(*arguments, **keywords)
        del self.visits[depth:]
        return result

    def emit(self, visit: Visit, *, partial: bool = False) -> None:
        """Hand out the step of a station that has ended, unless it is part of a wider one."""
        if any(outer.whole for outer in self.visits):
            return
        if visit.station in self._muted and not visit.injected:
            return  # It may be inside a station that was not found.
        self.stepped_this_turn = True
        step = self._step(visit, partial, None)
        if not self.visits:
            self._forget_ended()
        self.pause(step)
        for after_step in self._after_step:
            after_step(visit)

    def pause(self, why: Step | Turn | Await | Skipped) -> None:
        greenlet.getcurrent().parent.switch(why)

    def crash_step(self, crash: Crash) -> Step:
        whole = [visit for visit in self.visits if visit.whole]
        outside = Visit("idle", (), self.scheduler.run_event_loop)
        return self._step((whole[:1] or self.visits[-1:] or [outside])[0], False, crash)

    def _step(self, visit: Visit, partial: bool, crash: Crash | None) -> Step:
        outputs = self.frontend.take_outputs()
        for output in outputs:
            if output.end in _SITUATION_OF_END:
                self.reached.add(_SITUATION_OF_END[output.end])
        reached = tuple(sorted(self.reached))
        self.reached.clear()
        return Step(
            visit.station,
            visit.requests,
            ", ".join([_DETAILS.get(each, each) for each in visit.variant]),
            site_of(getattr(visit.function, "__func__", visit.function)),
            0,
            partial,
            visit.injected or any(outer.injected for outer in self.visits),
            outputs,
            reached,
            self._recorder.take() if self._recorder else (),
            crash,
            variant=visit.variant,
        )

    def _forget_ended(self) -> None:
        """An ended request that no queue or batch has can free nothing: what it keeps is lost."""
        ended = self.requests.keys() - self.frontend.live.keys()
        if ended:
            kept = _batched(self.scheduler) + self.queued_elsewhere()
            kept += self.scheduler.waiting_queue
            for name in ended - set(self.names(kept)):
                del self.requests[name]


_DETAILS = {"budget": "exit=budget"}
_SITUATION_OF_END = {"rejected": "rejection", "stop": "stop-token"}


def _batched(scheduler: Any) -> list[Any]:
    batches = [scheduler.running_batch, scheduler.last_batch]
    batches += [step.batch for step in getattr(scheduler, "inflight_steps", ())]
    batches += [batch for batch, _ in getattr(scheduler, "result_queue", ())]
    requests = [request for batch in batches if batch is not None for request in batch.reqs]
    return requests if scheduler.chunked_req is None else [*requests, scheduler.chunked_req]
