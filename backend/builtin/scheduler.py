"""The engine's loop, and what it does about each message: arrivals, aborts, sessions, pauses."""

import itertools
from collections import deque

from slotsim.backend.builtin.admission import Admission
from slotsim.backend.builtin.batches import Batches
from slotsim.backend.builtin.cache import Cache
from slotsim.backend.builtin.config import PROMPT_MARGIN_TOKENS
from slotsim.backend.builtin.donation import Donation
from slotsim.backend.builtin.journal import Steps
from slotsim.backend.builtin.parts import Parts
from slotsim.backend.builtin.request import Queues, Rejection, Request, Session, by_rank
from slotsim.backend.builtin.timeouts import Timeouts
from slotsim.backend.operations import Stream
from slotsim.backend.protocol import Skipped, Turn
from slotsim.invariants.step import Excuse
from slotsim.scenarios import events

PREEMPTION_MARGIN = 10
"""How much higher than a running request's a priority must be to take its place, as in SGLang."""

GROUP_IDLE_TURNS = 8
"""How long an idle engine waits for a pass to close an open alloc group, before it does so."""

NO_PRIORITY = -(2**63)


class Scheduler:
    def __init__(self, cache: Cache, parts: Parts, stream: Stream) -> None:
        self.cache = cache
        self.settings = cache.settings
        self.journal = cache.journal
        self.queues = queues = Queues(cache.journal)
        self.admission = parts[Admission](cache, queues)
        self.batches = parts[Batches](cache, queues, parts[Donation](cache, queues), stream)
        self.timeouts = Timeouts(cache, queues)
        self.inbox: deque[events.Message] = deque()
        self.paused = False
        self.idle_turns = 0
        self._arrivals = itertools.count()

    def loop(self) -> Steps[None]:
        while True:
            yield Turn()
            step_count = self.journal.step_count
            if self.cache.copies.in_flight:
                yield from self.cache.copies.transfer()
            yield from self.timeouts.run()
            while self.inbox:
                yield from self.receive(self.inbox.popleft())
            launched = not self.paused and (yield from self.launch_batch())
            # With overlap, the batch just launched stays on the device until the next is planned.
            while len(self.batches.in_flight) > (launched and self.settings.overlap):
                yield from self.batches.take_results()
            for session in list(self.queues.sessions.values()):
                yield from self.close(session)
            if self.journal.step_count == step_count:
                yield from self.idle()
            else:
                self.idle_turns = 0

    def launch_batch(self) -> Steps[bool]:
        """A prefill if anything can be admitted, and otherwise a decode."""
        if chunks := (yield from self.admission.run_pass()):
            yield from self.batches.prefill(chunks)
            return True
        if self.admission.blocked is not None:
            yield from self.make_way(self.admission.blocked)
        return (yield from self.batches.decode())

    def make_way(self, blocked: Request) -> Steps[None]:
        """Take the slots of a request that matters less, or of a session that nobody would free."""
        if not self.queues.running:
            others = [h for h in self.queues.resting_sessions() if h.session is not blocked.session]
            if others:
                yield from self.cache.evict_session(others[0])
            return
        last = max(self.queues.running, key=by_rank)
        if last.rank[0] - blocked.rank[0] > PREEMPTION_MARGIN:
            self.journal.reach("preemption")
            yield from self.batches.retract(last, "priority")

    def idle(self) -> Steps[None]:
        self.idle_turns += 1
        if self.idle_turns == GROUP_IDLE_TURNS and self.cache.states is not None:
            self.cache.states.pool.close_alloc_group()
        yield self.journal.step("idle")

    def receive(self, message: events.Message) -> Steps[None]:
        queues = self.queues
        match message:
            case events.Submit():
                for sample in message.samples:
                    yield from self.arrive(sample.id, message)
            case events.Abort(id=name) if not queues.sent_as(name):
                yield Skipped(message, "its request has ended")
            case events.Abort(id=name):
                for request in queues.sent_as(name):
                    yield from self.abort(request)
            case events.AbortAll():
                for request in (*queues.running, *queues.waiting):
                    self.journal.reach("abort-all")
                    yield from self.abort(request)
            case events.Open(session=name) if name in queues.sessions:
                yield Skipped(message, "the session has not closed yet")
            case events.Open(session=name):
                queues.sessions[name] = Session(
                    name, message.streaming, message.timeout_ms, self.journal.now_ms
                )
            case events.Close(session=name) if name in queues.sessions:
                queues.sessions[name].closing = True
                yield from self.close(queues.sessions[name])
            case events.Close(session=name) if name in self.timeouts.of_sessions:
                pass  # Its client cannot know that it has timed out.
            case events.Close():
                yield Skipped(message, "the session is not open")
            case events.Flush() if queues.running or (queues.waiting and not self.paused):
                yield Skipped(message, "the engine has work in hand")
            case events.Flush():
                yield from self.cache.flush(queues.resting_sessions())
            case events.Pause(mode=mode):
                self.paused = True
                self.journal.reach("pause")
                if mode == "retract":
                    yield from self.retract_all("pause")
            case events.Resume():
                self.paused = False
            case _:
                yield from self.inject(message)

    def inject(self, message: events.Injection) -> Steps[None]:
        match message:
            case events.Refuse():
                for request in self.queues.sent_as(message.id)[-1:]:
                    self.admission.injected[request.id] = message.exit
            case events.Evict(pool=pool, count=count):
                slot_count = count if "mamba" in pool else self.settings.pages_for(count)
                yield from self.cache.evict(pool, slot_count, injected=True)
            case events.Retract() if self.queues.running:
                last = max(self.queues.running, key=by_rank)
                yield from self.batches.retract(last, "memory", injected=True)
            case events.Retract():
                yield Skipped(message, "no request is running")
            case events.Drop():
                yield from self.retract_all("drop", injected=True)
                yield from self.cache.drop(self.queues.resting_sessions())

    def retract_all(self, why: str, *, injected: bool = False) -> Steps[None]:
        for request in self.queues.running[::-1]:
            yield from self.batches.retract(request, why, injected=injected)

    def arrive(self, name: str, submit: events.Submit) -> Steps[None]:
        session = None if submit.session is None else self.queues.sessions.get(submit.session)
        request = self.new_request(name, submit, session)
        waiting = self.queues.waiting
        rejection = self.why_rejected(submit, request)
        if rejection is None and len(waiting) >= self.settings.queue_limit:
            if request.rank < waiting[-1].rank:
                displaced = waiting[-1]
                outranked = Rejection("a higher priority took its place", Excuse("priority"))
                self.queues.answer(displaced, "rejected", outranked)
                yield self.journal.step("refuse", [displaced], "rejected")
            else:
                excuse = Excuse("queue-full", int(self.settings.queue_limit))
                rejection = Rejection("the request queue is full", excuse)
        if rejection is not None:
            self.journal.outputs.append(rejection.of(request))
            self.journal.reach("rejection")
            yield self.journal.step("refuse", [request], "rejected")
            return
        if session is not None:
            session.active_ms = self.journal.now_ms
            session.turn = request if session.streaming else None
            self.journal.reach("plain-turn", session.history and not session.streaming)
        self.queues.enqueue(request)

    def new_request(self, name: str, submit: events.Submit, session: Session | None) -> Request:
        """As in SGLang, it generates only as much as the pool can hold."""
        settings = self.settings
        tokens = [*(session.history if session else ()), *submit.tokens]
        longest = settings.page_count * settings.page_size - settings.decode_tokens
        priority = submit.priority if settings.priorities else None
        return Request(
            name,
            submit,
            tokens,
            prompt_length=len(tokens),
            final_length=min(len(tokens) + submit.generate, longest),
            stop=() if submit.ignore_eos else submit.stop,
            rank=(-(NO_PRIORITY if priority is None else priority), next(self._arrivals)),
            session=session if session and session.streaming else None,
            plain_session=session if session and not session.streaming else None,
        )

    def why_rejected(self, submit: events.Submit, request: Request) -> Rejection | None:
        session, length = request.session or request.plain_session, request.prompt_length
        if submit.session is not None and (session is None or session.closing):
            return self.timeouts.why_closed(submit.session)
        if (submit.logprob_start or 0) > length:
            return Rejection("its logprobs start past its prompt", Excuse("logprob-start"))
        if session is not None and session.turn is not None:
            return Rejection("its session's last turn has not finished", Excuse("turn-in-flight"))
        pool_tokens = self.settings.page_count * self.settings.page_size
        least = length + min(submit.generate, 1)
        if length + PROMPT_MARGIN_TOKENS >= pool_tokens or request.final_length < least:
            reason = f"a prompt of {length:,} tokens is too long for a pool of {pool_tokens:,}"
            margin = max(PROMPT_MARGIN_TOKENS + (not submit.generate), self.settings.decode_tokens)
            return Rejection(reason, Excuse("too-long", pool_tokens - margin))
        return None

    def abort(self, request: Request) -> Steps[None]:
        """A running turn's state has gone past its session's history, so that is freed too."""
        self.journal.reach("abort-waiting" if request.held is None else "abort-running")
        if request.held is not None:
            self.cache.release(request.held)
        self.queues.answer(request, "abort")
        yield self.journal.step("abort", [request])

    def close(self, session: Session) -> Steps[None]:
        """Close a session that is to close, once it has no turn."""
        if not session.closing or session.turn is not None:
            return
        del self.queues.sessions[session.name]
        if session.holding is not None:
            self.cache.release(session.holding)
            self.journal.reach("session-close")
        yield self.journal.step("close")
