"""The busy loop of vLLM's engine core: read the messages, take one step, and send the outputs."""

from collections import deque
from collections.abc import Callable
from typing import Any

from slotsim.backend.protocol import Skipped, Turn
from slotsim.backend.vllm import pressure
from slotsim.backend.vllm.census.reader import Reader
from slotsim.backend.vllm.census.simple import SimpleHost
from slotsim.backend.vllm.control import Control
from slotsim.backend.vllm.frontend import Frontend
from slotsim.backend.vllm.stations import Stations
from slotsim.backend.vllm.worker.runner import Runner
from slotsim.invariants.step import Output
from slotsim.scenarios import events as ev


class BusyLoop:
    def __init__(
        self,
        core: Any,
        runner: Runner,
        frontend: Frontend,
        stations: Stations,
        reader: Reader,
        pause: Callable[[Turn | Skipped], None],
    ) -> None:
        self.inbox: deque[ev.Message] = deque()
        self._core, self._runner, self._frontend = core, runner, frontend
        self._stations, self._reader, self._pause = stations, reader, pause
        self._control = Control(core, runner.link, stations, reader)
        self._samples: dict[str, list[str]] = {}
        self._late_aborts: list[str] = []
        self._aborted: tuple[Output, ...] = ()
        stations.on_result = self._abort_in_forward

    def run(self) -> None:
        core, stations = self._core, self._stations
        while True:
            self._pause(Turn())
            late, self._late_aborts = self._late_aborts, []
            self._abort(late)  # The last turn waited for no batch.
            while self.inbox:
                self._receive(self.inbox.popleft())
                self._control.advance()
                self._send_aborts()
            if not core.has_work():
                stations.at = "flush", ()
                core._notify_idle_state_callbacks()
                self._control.advance()
                self._send_aborts()
            if not core.has_work():
                if self._runner.link:
                    self._runner.link.store_counts.clear()
                stations.step("idle")
                continue
            outputs, has_run = core.step_fn()
            core.post_step(has_run)
            aborted, self._aborted = self._aborted, ()
            if aborted:
                names = [output.request for output in aborted]
                core.abort_requests(names)  # It is on the input queue as well.
                by, variant = core.scheduler.finish_requests, ("in-forward",)
                stations.step("abort", names, by=by, variant=variant, outputs=aborted)
            stations.end_turn(self._frontend.answers(outputs.values() if outputs else ()))

    def _receive(self, message: ev.Message) -> None:
        match message:
            case ev.Submit():
                self._submit(message)
            case ev.Abort() if message.in_forward:
                self._late_aborts += self._samples.get(message.id, ())
            case ev.Abort():
                self._abort(self._samples.get(message.id, []))
            case ev.AbortAll():
                self._stations.situations.note("abort-all", when=self._frontend.unanswered)
                self._abort(list(self._frontend.unanswered))
            case ev.Flush() | ev.Pause() | ev.Resume():
                self._control.calls.append(message)
            case ev.Refuse():
                self._stations.refusals.update(self._samples.get(message.id, ()))
            case ev.Retract() if self._core.scheduler.running:
                self._stations.owes_retraction = True
            case ev.Retract():
                self._pause(Skipped(message, "nothing is running"))
            case ev.Evict():
                self._evict(message)

    def _submit(self, event: ev.Submit) -> None:
        self._samples[event.id] = [sample.id for sample in event.samples]
        for sample in event.samples:
            self._stations.at = "admit", (sample.id,)
            if answer := self._frontend.rejection(sample):
                self._stations.situations.note("rejection")
                self._stations.step("refuse", [sample.id], variant=("rejected",), outputs=(answer,))
                continue
            request, wave = self._core.preprocess_add_request(self._frontend.request(sample, event))
            self._reader.keys.see(request)
            self._core.add_request(request, wave)

    def _abort(self, names: list[str]) -> None:
        if not (names := [name for name in names if name in self._frontend.unanswered]):
            return
        self._stations.at = "abort", tuple(names)
        variant = sorted({self._note_abort(name) for name in names})
        outputs = tuple(map(self._frontend.abort, names))
        self._core.aborts_queue.put_nowait(names)  # The server puts an abort on both queues.
        self._core.abort_requests(names)
        by = self._core.scheduler.finish_requests
        self._stations.step("abort", names, by=by, variant=variant, outputs=outputs)

    def _abort_in_forward(self) -> None:
        """The core reads this queue between a batch's end and its results."""
        names = [name for name in self._late_aborts if name in self._frontend.unanswered]
        self._late_aborts = []
        if names:
            self._stations.situations.note("abort-in-forward")
            self._aborted += tuple(map(self._frontend.abort, names))
            self._core.aborts_queue.put_nowait(names)

    def _note_abort(self, name: str) -> str:
        request = self._core.scheduler.requests.get(name)
        status = request.status.name if request else ""
        way = {"RUNNING": "running", "WAITING_FOR_REMOTE_KVS": "loading"}.get(status, "waiting")
        self._stations.situations.note("abort-in-flight" if way == "loading" else f"abort-{way}")
        return way

    def _send_aborts(self) -> None:
        """A pause may abort requests, and the core then answers them itself."""
        sent = self._core.output_queue
        if outputs := self._frontend.answers(sent.get()[1] for _ in range(sent.qsize())):
            names, by = sorted(each.request for each in outputs), self._core.pause_scheduler
            self._stations.step("abort", names, by=by, variant=("pause",), outputs=outputs)

    def _evict(self, event: ev.Evict) -> None:
        kind, host, pool = event.pool.removeprefix("host-"), self._reader.host, None
        if kind == event.pool:
            pool = self._reader.block_pool
        elif isinstance(host, SimpleHost):
            pool = host.block_pool
        self._stations.at = "evict", ()
        if pool is None:
            self._pause(Skipped(event, "this connector evicts only to make room for a store"))
        elif pressure.evict(pool, self._runner.groups, kind, event.count):
            self._stations.step("evict", by=pool.evict_blocks, variant=(kind,), injected=True)
        else:
            self._pause(Skipped(event, "nothing there is cached and free"))
