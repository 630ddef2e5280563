"""Small engines that launch copies, call a store from a thread, and write to a second server.

A slot holds one number: the token that its request is to be answered with. `waits=False` plants
the fault in each.
"""

from slotsim.backend.operations import Access, Lanes, Queue, Stream, Thread
from slotsim.backend.protocol import Await, Info, Turn
from slotsim.invariants.holds import Census, Hold, Pool
from slotsim.invariants.step import Output, Step
from slotsim.tokens import continuation


class Small:
    """A server whose `turn` does the work, and says whether there was any."""

    info = Info(backend="toy", engine="toy")

    def __init__(self, scenario, *, record=False, waits=True, lanes=None):
        self.lanes = lanes or Lanes(scenario.sim.latency_ms)
        self.waits = waits
        self.stream = Stream(self.lanes, "copies")
        self.free, self.held, self.memory = [2, 1], {}, {1: 0, 2: 0}
        self.inbox, self.sent = [], []
        self.signals = self.loop()

    def send(self, message):
        self.inbox.append(message)

    def step(self, now_ms):
        self.now_ms = now_ms
        return next(self.signals)

    def loop(self):
        while True:
            yield Turn()
            if not (yield from self.turn()):
                yield Step("idle")

    def turn(self):
        yield from ()

    def compute(self, request):
        slot = self.held[request.id] = self.free.pop()
        self.memory[slot] = continuation(request.tokens, 1)[0]
        return slot

    def release(self, name):
        self.free.append(self.held.pop(name))

    def answer(self, name, token):
        return Step("donate", (name,), outputs=(Output(name, (token,), "length"),))

    def census(self):
        holds = [Hold("request", name, [slot]) for name, slot in self.held.items()]
        return Census([Pool("kv", 2, self.free, holds=holds)])

    def close(self):
        pass


class Copier(Small):
    """It copies each slot to the host, asks each turn whether that is done, and answers from it."""

    def turn(self):
        if self.sent and self.sent[0][2].query():
            name, host, _ = self.sent.pop(0)
            yield self.answer(name, host[0])
            return True
        if not self.inbox:
            return False
        request, host = self.inbox.pop(0), []
        slot = self.compute(request)
        copy = self.stream.launch(
            "write", lambda: host.append(self.memory[slot]), reads=[Access("kv", [slot])]
        )
        self.sent.append((request.id, host, copy))
        yield Step("prefill", (request.id,))
        if self.waits:
            yield Await(copy)
        self.release(request.id)
        return True


class Storer(Small):
    """A thread puts each slot in a store, and the answer is what the store got."""

    def __init__(self, scenario, **options):
        super().__init__(scenario, **options)
        self.jobs, self.acks, self.store = Queue(self.lanes), Queue(self.lanes), {}
        self.thread = Thread(self.lanes, self.work)

    def work(self):
        while True:
            name, slot = self.jobs.get()
            self.stream.launch("store", lambda n=name, s=slot: self.put(n, s)).wait()
            self.acks.put(name)

    def put(self, name, slot):
        self.store[name] = self.memory[slot]

    def turn(self):
        if self.acks.query():
            name = self.acks.get()
            if self.waits:
                self.release(name)
            yield self.answer(name, self.store[name])
        elif self.inbox and self.free:
            request = self.inbox.pop(0)
            self.jobs.put((request.id, self.compute(request)))
            if not self.waits:
                self.release(request.id)
            yield Step("prefill", (request.id,))
        else:
            return False
        return True


class Prefill(Small):
    def turn(self):
        if not (self.inbox and self.inbox[0].id in self.peer.held):
            return False
        request, peer = self.inbox.pop(0), self.peer
        source, target = self.compute(request), peer.held[request.id]

        def land():
            peer.memory[target] = self.memory[source]
            peer.landed.put(request.id)

        write = self.stream.launch(
            "wire", land, reads=[Access("kv", [source])], writes=[Access("kv", [target], "decode")]
        )
        yield Step("prefill", (request.id,))
        if self.waits:
            yield Await(write)
        self.release(request.id)
        return True


class Decode(Small):
    def turn(self):
        if self.landed.query():
            name = self.landed.get()
            token = self.memory[self.held[name]]
            self.release(name)
            yield self.answer(name, token)
        elif self.inbox and self.free:
            request = self.inbox.pop(0)
            self.held[request.id] = self.free.pop()
            yield Step("admit", (request.id,))
        else:
            return False
        return True


class Pair:
    """Prefill writes into a slot that decode has drawn, and decode answers from that."""

    info = Small.info

    def __init__(self, scenario, *, record=False, waits=True):
        self.lanes = Lanes(scenario.sim.latency_ms)
        prefill = Prefill(scenario, lanes=self.lanes, waits=waits)
        decode = prefill.peer = Decode(scenario, lanes=self.lanes)
        decode.landed = Queue(self.lanes)
        self.servers = {"prefill": prefill, "decode": decode}

    def route(self, message):
        return ["prefill", "decode"]

    def close(self):
        pass


class LeakyPair(Pair):
    """Its decode server forgets a slot, while prefill has one of the same id."""

    def __init__(self, scenario, **options):
        super().__init__(scenario, **options)
        decode = self.servers["decode"]
        decode.release = decode.held.pop
