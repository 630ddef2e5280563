"""A user's own backend, of one pool and one request at a time, with ways to misbehave."""

import os
import sys
import time
from pathlib import Path

from slotsim.backend.protocol import Await, Info, Turn
from slotsim.errors import Uncheckable, Unsupported
from slotsim.invariants.census import Census, Claim, Pool
from slotsim.invariants.step import Output, Step
from slotsim.scenarios.events import Submit
from slotsim.tokens import continuation


class Toy:
    def __init__(self, scenario, *, record):
        self.info = Info(backend="toy", engine="toy", config=scenario.config)
        self.free, self.held, self.queue = [1, 2], {}, []
        self.signals = self.loop()

    def send(self, message):
        if isinstance(message, Submit):
            self.queue.append(message)

    def step(self, now_ms):
        return next(self.signals)

    def loop(self):
        while True:
            yield Turn()
            if self.queue:
                yield from self.serve(self.queue.pop(0))
            else:
                yield Step("idle")

    def serve(self, submit):
        self.held[submit.id] = [self.free.pop()]
        yield Step("prefill", (submit.id,), forward_tokens=len(submit.tokens))
        yield Await()
        self.release(submit)
        answer = Output(submit.id, continuation(submit.tokens, 1), "length")
        yield Step("donate", (submit.id,), outputs=(answer,))

    def release(self, submit):
        self.free += self.held.pop(submit.id)

    def census(self):
        claims = [Claim("request", name, ids) for name, ids in self.held.items()]
        return Census([Pool("mamba", 2, [Claim("free", "", self.free), *claims])])

    def close(self):
        pass


class NeverServes(Toy):
    def serve(self, submit):
        yield Step("idle")


class Recomputes(Toy):
    def serve(self, submit):
        self.queue.append(submit)
        yield Step("prefill", (submit.id,), forward_tokens=100)
        yield Await()


class Spins(Toy):
    def serve(self, submit):
        while True:
            yield Step("admit", (submit.id,))


class Hoards(Toy):
    def release(self, submit):
        pass


class BrokenCensus(Toy):
    def census(self):
        raise KeyError("layout")


class Exits(Toy):
    def release(self, submit):
        raise SystemExit(0)


class NoCensus(Toy):
    def census(self):
        super().census()


class RefusesWindows(Toy):
    error = Unsupported

    def __init__(self, scenario, *, record):
        if scenario.sim.model == "swa":
            raise self.error("its window pool is unknown.")
        super().__init__(scenario, record=record)


class HidesWindows(RefusesWindows):
    error = Uncheckable


class Unrepeatable(Toy):
    def serve(self, submit):
        yield Step("admit", (submit.id,), str(time.time_ns()))
        yield from super().serve(submit)


class Dies(Toy):
    def release(self, submit):
        if submit.generate > 3:
            os._exit(1)
        super().release(submit)


class Hangs(Toy):
    def release(self, submit):
        while submit.generate > 3:
            time.sleep(0.05)
        super().release(submit)


class Dawdles(Toy):
    def serve(self, submit):
        print("dawdling", file=sys.stderr, flush=True)
        for _ in range(20):
            time.sleep(0.05)
            yield Step("admit", (submit.id,))
        yield from super().serve(submit)


class DiesOnce(Toy):
    def release(self, submit):
        if not Path("died").exists():
            Path("died").touch()
            os._exit(1)
        super().release(submit)
