"""A user's engine, which the tests copy into a git repository and then edit.

It has one fault from the start: the abort of a running request leaks that request's slot.
"""

import sys

from slotsim.backend.protocol import Await, Info, Turn
from slotsim.invariants.census import Census, Claim, Pool
from slotsim.invariants.step import Output, Site, Step
from slotsim.tokens import continuation

SLOTS = 8


def here():
    frame = sys._getframe(1)
    return Site("engine.py", frame.f_lineno, frame.f_code.co_name)


class Engine:
    def __init__(self, scenario, *, record):
        self.info = Info(backend="small", engine="small 1.0", config=scenario.config)
        self.free, self.held = list(range(1, SLOTS + 1)), {}
        self.inbox, self.waiting, self.running, self.turns = [], [], {}, {}
        self.signals = self.loop()

    def send(self, message):
        if message.do in ("submit", "abort"):
            self.inbox.append(message)

    def step(self, now_ms):
        return next(self.signals)

    def loop(self):
        while True:
            yield Turn()
            while self.inbox:
                yield from self.receive(self.inbox.pop(0))
            while self.waiting and self.has_room(self.waiting[0]):
                yield self.admit(self.waiting.pop(0))
            if not self.running:
                yield Step("idle", site=here())
                continue
            yield Step("decode", tuple(self.running), site=here(), forward_tokens=1)
            yield Await()
            for request in list(self.running.values()):
                self.turns[request.id] += 1
                if self.turns[request.id] >= min(request.generate, 6):
                    yield self.finish(request)

    def receive(self, message):
        if message.do == "submit":
            self.waiting.append(message)
        elif message.id in self.running:
            yield self.drop_running(message.id)
        elif any(each.id == message.id for each in self.waiting):
            self.waiting = [each for each in self.waiting if each.id != message.id]
            yield Step("abort", (message.id,), outputs=(Output(message.id, end="abort"),))

    def has_room(self, request):
        return len(self.running) < 2

    def admit(self, request):
        self.running[request.id], self.turns[request.id] = request, 0
        self.held[request.id] = [self.free.pop()]
        return Step("admit", (request.id,), site=here())

    def finish(self, request):
        del self.running[request.id]
        slots = self.held.pop(request.id)
        self.free += slots
        answer = Output(request.id, continuation(request.tokens, 1), "length")
        return Step("donate", (request.id,), site=here(), outputs=(answer,))

    def drop_running(self, name):
        del self.running[name]
        del self.held[name]
        ended = Output(name, end="abort")
        return Step("abort", (name,), site=here(), outputs=(ended,), reached=("abort-running",))

    def census(self):
        claims = [Claim("request", name, ids) for name, ids in self.held.items()]
        return Census([Pool("mamba", SLOTS, [Claim("free", "", self.free), *claims])])

    def close(self):
        pass
