"""End the requests and sessions whose time is up. The engine looks at the top of each turn."""

from slotsim.backend.builtin.cache import Cache
from slotsim.backend.builtin.journal import Steps
from slotsim.backend.builtin.request import Queues, Rejection, Request
from slotsim.invariants.step import Excuse


class Timeouts:
    def __init__(self, cache: Cache, queues: Queues) -> None:
        self.cache = cache
        self.queues = queues
        self.journal = cache.journal
        self.of_sessions: dict[str, Excuse] = {}

    def run(self) -> Steps[None]:
        sim, queues = self.cache.settings.sim, self.queues
        for request in list(queues.waiting) if sim.waiting_timeout_ms else ():
            if excuse := self.overdue(request.queued_ms, sim.waiting_timeout_ms):
                yield from self.abort(request, "waiting", excuse)
        for request in list(queues.running) if sim.running_timeout_ms else ():
            if excuse := self.overdue(request.admitted_ms, sim.running_timeout_ms):
                yield from self.abort(request, "running", excuse)
        for session in queues.sessions.values():
            excuse = self.overdue(session.active_ms, session.timeout_ms)
            if excuse and not session.closing:
                session.closing, self.of_sessions[session.name] = True, excuse
                self.journal.reach("timeout-session")

    def overdue(self, since_ms: float | None, timeout_ms: float | None) -> Excuse | None:
        if since_ms is None or timeout_ms is None or self.journal.now_ms - since_ms <= timeout_ms:
            return None
        return Excuse("timeout", int(timeout_ms), int(self.journal.now_ms - since_ms))

    def abort(self, request: Request, where: str, excuse: Excuse) -> Steps[None]:
        if request.held is not None:
            self.cache.release(request.held)
        self.queues.answer(request, "rejected", Rejection(f"its {where} time is up", excuse))
        self.journal.reach(f"timeout-{where}")
        yield self.journal.step("abort", [request], where)

    def why_closed(self, session: str) -> Rejection:
        if session in self.of_sessions:
            return Rejection("its session has timed out", self.of_sessions[session])
        return Rejection("its session is not open", Excuse("session-closed"))
