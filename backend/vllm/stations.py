"""Stop the engine at each station, and say what it has done there."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from slotsim.backend.protocol import Skipped
from slotsim.backend.sites import site_of
from slotsim.backend.vllm.frontend import Frontend
from slotsim.backend.vllm.moves import MoveRecorder
from slotsim.backend.vllm.situations import Situations
from slotsim.backend.vllm.worker.runner import Launched, Runner
from slotsim.invariants.step import Output, Step
from slotsim.scenarios.scenario import Station


class Stations:
    """It watches the executor, and two methods of the scheduler and its manager."""

    situations: Situations

    def __init__(
        self, runner: Runner, frontend: Frontend, pause: Callable[[Step | Skipped], None]
    ) -> None:
        self.is_planning = False
        self.refusals: set[str] = set()
        self.owes_retraction = False
        self.moves: MoveRecorder | None = None
        self.at: tuple[Station, tuple[str, ...]] = ("idle", ())
        """Where a crash would be."""
        self.on_result: Callable[[], None] = lambda: None
        self._runner, self._frontend, self._pause = runner, frontend, pause
        self._result: tuple[Any, Launched] | None = None
        self._has_injected = False
        self._grown: list[Any] = []
        """The running requests that have been given room in this pass, and had no step since."""

    def attach(self, scheduler: Any) -> None:
        self._scheduler, self.situations = scheduler, Situations(scheduler, self._runner)
        self._wrap(scheduler, "schedule", self._schedule)
        self._wrap(scheduler, "_preempt_request", self._preempt)
        self._wrap(scheduler.kv_cache_manager, "allocate_slots", self._allocate)

    def step(
        self,
        station: Station,
        requests: Iterable[str] = (),
        *,
        by: Callable[..., object] | None = None,
        variant: Sequence[str] = (),
        outputs: tuple[Output, ...] = (),
        partial: bool = False,
        injected: bool = False,
    ) -> None:
        injected, self._has_injected = injected or self._has_injected, False
        self._pause(
            Step(
                station,
                tuple(requests),
                detail=" ".join(variant),
                site=site_of(by) if by else None,
                partial=partial,
                injected=injected,
                outputs=outputs,
                reached=self.situations.take(),
                moves=self.moves.take() if self.moves else (),
                variant=tuple(variant),
            )
        )

    def see_launch(self, batch: Any, launched: Launched) -> None:
        self.is_planning, self._grown = False, []
        schedule, queries, link = self._scheduler.schedule, launched.queries, self._runner.link
        for new in batch.scheduled_new_reqs:
            if not self._scheduler.requests[new.req_id].num_preemptions:
                self._frontend.cached_tokens[new.req_id] = new.num_computed_tokens
        self.situations.see_launch(batch, queries, self._frontend.unanswered)
        prefills = [query.row.name for query in queries if query.start < query.row.known_count]
        decodes = [query.row.name for query in queries if query.start >= query.row.known_count]
        if prefills:
            self.step("prefill", prefills, by=schedule, variant=("mixed",) * bool(decodes))
        if decodes:
            self.step("decode", decodes, by=schedule)
        if link and link.started:
            jobs, link.started = link.started, []
            if loading := [name for job in jobs if not job.is_store for name in job.requests]:
                self.step("transfer", loading, by=schedule, variant=("load",))

    def see_result(self, batch: Any, launched: Launched) -> None:
        self._result = batch, launched
        self.at = "donate", tuple(batch.num_scheduled_tokens)
        self.on_result()

    def end_turn(self, outputs: tuple[Output, ...]) -> None:
        """The engine has read the results of a batch, unless it has only filled its queue."""
        result, self._result = self._result, None
        update = self._scheduler.update_from_output
        if result is None:
            return
        queries = result[1].queries
        self.situations.see_outputs(outputs, queries)
        if ended := [output.request for output in outputs if output.end]:
            self.step("donate", ended, by=update, variant=("finished",), outputs=outputs)
            return
        station: Station = "transfer" if self._runner.link else "admit"
        if queries:
            is_prefill = any(query.start < query.row.known_count for query in queries)
            station = "prefill" if is_prefill else "decode"
        names = [query.row.name for query in queries]
        self.step(station, names, by=update, variant=("results",), outputs=outputs, partial=True)

    @staticmethod
    def _wrap(owner: object, name: str, hook: Callable[..., Any]) -> None:
        method = getattr(owner, name)
        setattr(owner, name, functools.wraps(method)(functools.partial(hook, method)))

    def _schedule(self, schedule: Any, *arguments: Any, **keywords: Any) -> Any:
        self.is_planning, self.at = True, ("admit", ())
        batch = schedule(*arguments, **keywords)
        names = tuple(batch.num_scheduled_tokens)
        self.at = "prefill" if batch.scheduled_new_reqs else "decode", names
        return batch

    def _check_grown(self) -> None:
        """Else the next station in this pass would be blamed for what their allocations broke."""
        grown, self._grown = self._grown, []
        if grown:
            station: Station = "prefill" if any(r.is_prefill_chunk for r in grown) else "decode"
            names = [request.request_id for request in grown]
            by = self._scheduler.kv_cache_manager.allocate_slots
            self.step(station, names, by=by, variant=("planned",), partial=True)

    def _preempt(self, preempt: Any, request: Any, *arguments: Any, **keywords: Any) -> None:
        self._check_grown()
        before, self.at = self.at, ("retract", (request.request_id,))
        self.situations.see_preemption(request, is_for_memory=self.is_planning)
        preempt(request, *arguments, **keywords)
        variant = ("memory" if self.is_planning else "pause",)
        self.step("retract", [request.request_id], by=preempt, variant=variant)
        self.at = before

    def _allocate(self, allocate: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        """An injection takes the scheduler's own way out: the manager says that it has no room."""
        name = request.request_id
        if request.status.name == "RUNNING":
            if self.owes_retraction:
                self.owes_retraction, self._has_injected = False, True
                return None
            self.at = "decode", (name,)
            blocks = allocate(request, *arguments, **keywords)
            self._grown.append(request)
            self.at = "admit", ()
            return blocks
        self._check_grown()
        self.at = "admit", (name,)
        self._has_injected |= (is_refused := name in self.refusals)
        self.refusals.discard(name)
        blocks = None if is_refused else allocate(request, *arguments, **keywords)
        if blocks is None:
            self.situations.note("refusal")
            self.step("refuse", [name], by=allocate, variant=("budget",))
        else:
            variant = self.situations.see_admission(request, keywords)
            self.step("admit", [name], by=allocate, variant=variant)
        return blocks
