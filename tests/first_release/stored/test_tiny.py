import slotsim
from slotsim.backend.protocol import Await, Info, Turn
from slotsim.invariants.census import Census, Claim, Pool
from slotsim.invariants.step import Output, Step
from slotsim.tokens import continuation


class Tiny:
    info = Info(backend="tiny", engine="tiny 1.0")

    def __init__(self, scenario, *, record):
        self.free, self.held, self.queue = [1, 2, 3, 4], {}, []
        self.signals = self.loop()

    def send(self, message):
        if message.do == "submit":
            self.queue.append(message)

    def loop(self):
        while True:
            yield Turn()  # Messages arrive here.
            if not self.queue:
                yield Step("idle")
                continue
            request = self.queue.pop(0)
            self.held[request.id] = [self.free.pop()]
            yield Step("prefill", (request.id,), forward_tokens=len(request.tokens))
            yield Await()  # The forward takes virtual time.
            self.free += self.held.pop(request.id)
            answer = Output(request.id, continuation(request.tokens, 1), "length")
            yield Step("donate", (request.id,), outputs=(answer,))

    def step(self, now_ms):
        return next(self.signals)

    def census(self):
        live = [Claim("request", name, ids) for name, ids in self.held.items()]
        return Census([Pool("mamba", 4, [Claim("free", "", self.free), *live])])

    def close(self):
        pass


def test_tiny():
    assert slotsim.check("donate-and-free", backend=f"{__file__}:Tiny").steps > 0
