"""All that slotsim needs of blocklet: a backend that steps it and takes a census, and a record."""

from collections.abc import Generator, Iterator

from blocklet.pool import BLOCK_TOKENS
from blocklet.scheduler import Request, Scheduler

from slotsim import engines
from slotsim.engines import Census, Entry, Hold, Output, Pool, Step, Turn

DEFAULTS = {"block_count": 64}


class Blocklet:
    def __init__(self, scenario: engines.Scenario, *, record: bool) -> None:
        config = {**DEFAULTS, **scenario.config}
        self.info = engines.Info(backend="blocklet", engine="blocklet 1.0", config=config)
        self.size = int(config["block_count"])
        self.scheduler = Scheduler(self.size, lambda tokens: engines.continuation(tokens, 1)[0])
        self.inbox: list[engines.Message] = []
        self.stops: dict[str, tuple[int, ...]] = {}
        self.signals = self.loop()

    def send(self, message: engines.Message) -> None:
        self.inbox.append(message)

    def step(self, now_ms: float) -> Step | Turn:
        try:
            return next(self.signals)
        except Exception as error:  # Our own errors pass through `crash_of`.
            return Step("idle", crash=engines.crash_of(error, "blocklet"))

    def census(self) -> Census:
        pool = self.scheduler.pool
        blocks = Pool(
            "blocks",
            self.size,
            pool.free,
            entries=[Entry(f"of {len(key)} tokens", [block]) for key, block in pool.cached.items()],
            holds=[Hold("request", r.name, r.blocks, "shared") for r in self.scheduler.running],
            rule="refcounted",
            references=pool.references,
            first_id=0,
        )
        return Census([blocks])

    def close(self) -> None:
        self.signals.close()

    def loop(self) -> Generator[Step | Turn, None, None]:
        scheduler = self.scheduler
        while True:
            yield Turn()
            while self.inbox:
                yield from self.receive(self.inbox.pop(0))
            while scheduler.waiting and scheduler.admit():
                name, site = scheduler.running[-1].name, engines.site_of(Scheduler.admit)
                hit = ("prefix-hit",) if scheduler.running[-1].stored_tokens else ()
                yield Step("admit", (name,), site=site, reached=hit)
            if not scheduler.running:
                yield Step("idle")
            for request in list(scheduler.running):
                yield from self.advance(request)

    def receive(self, message: engines.Message) -> Iterator[Step]:
        scheduler = self.scheduler
        if isinstance(message, engines.Submit):
            prompt = list(message.tokens)
            request = Request(message.id, prompt, len(prompt) + message.generate)
            if request.block_count > self.size:
                answer = Output(message.id, end="rejected", reason="it is longer than the pool")
                yield Step("admit", (message.id,), outputs=(answer,), reached=("rejection",))
            else:
                self.stops[message.id] = message.stop
                scheduler.waiting.append(request)
        elif isinstance(message, engines.Abort):
            for request in scheduler.waiting + scheduler.running:
                if request.name == message.id:
                    yield self.end("abort", request, Output(request.name, end="abort"))

    def advance(self, request: Request) -> Iterator[Step]:
        name, is_first = request.name, request.stored_tokens < len(request.tokens) - 1
        token = self.scheduler.forward(request)
        site, outputs = engines.site_of(Scheduler.forward), (Output(name, (token,)),)
        yield Step("prefill" if is_first else "decode", (name,), site=site, outputs=outputs)
        if token in self.stops[name]:
            yield self.end("donate", request, Output(name, end="stop"))
        elif len(request.tokens) == request.final_length:
            yield self.end("donate", request, Output(name, end="length"))

    def end(self, station: engines.Station, request: Request, answer: Output) -> Step:
        self.scheduler.release(request)
        site = engines.site_of(Scheduler.release)
        return Step(station, (request.name,), site=site, outputs=(answer,))


FEATURES = engines.Features(
    events=frozenset({"submit", "abort"}),
    keys=frozenset(DEFAULTS),
    situations=frozenset({"prefix-hit", "rejection"}),
)

RECORD = engines.EngineRecord(
    name="blocklet",
    title="blocklet",
    package="blocklet",
    load=lambda target: engines.Engine(Blocklet, FEATURES),
    pools=("blocks",),
    settings={"block_count": engines.Size},
    geometry=engines.Geometry(
        draw=lambda draft: draft.choose("block_count", (32, 16, 8)),
        complete=lambda sim, config: {**DEFAULTS, **config},
        shape=lambda sim, config: engines.Shape(
            pool_tokens=int(config["block_count"]) * BLOCK_TOKENS, page_tokens=BLOCK_TOKENS
        ),
    ),
)
