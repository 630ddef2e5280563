"""An engine with one slot, which each request's forward writes and a copy then reads."""

from slotsim.backend.operations import Access, Lanes, Stream
from slotsim.engines import Await, Census, Info, Output, Pool, Step, Turn, continuation

SLOT = [Access("kv", [1])]


class Engine:
    info = Info(backend="one slot", engine="one slot 1.0")

    def __init__(self, scenario, *, record):
        self.lanes = Lanes(scenario.sim.latency_ms)
        self.forwards, self.copies = Stream(self.lanes, "forward"), Stream(self.lanes, "copy")
        self.queue = []
        self.signals = self.loop()

    def send(self, message):
        if message.do == "submit":
            self.queue.append(message)

    def loop(self):
        while True:
            yield Turn()
            yield from self.serve(self.queue.pop(0)) if self.queue else [Step("idle")]

    def serve(self, request):
        self.forwards.wait_stream(self.copies)
        forward = self.forwards.launch("forward", writes=SLOT)
        self.copies.wait_event(forward)
        self.copies.launch("write", reads=SLOT)
        yield Await(forward)
        answer = Output(request.id, continuation(request.tokens, request.generate), "length")
        yield Step("donate", (request.id,), outputs=(answer,))

    def step(self, now_ms):
        return next(self.signals)

    def census(self):
        return Census([Pool("kv", 1, free=[1])])

    def close(self):
        pass
