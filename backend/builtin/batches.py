"""Prefill, decode and retract: launch forwards, and take in their results.

With overlap, a batch is launched before the results of the last are seen. So a request may be
one forward past its end, and its slots may be freed while that forward is still on the device.
That is safe, since the next forward is behind it on the same stream, and a load-back waits for it.
"""

from collections import deque
from collections.abc import Sequence

from slotsim.backend.builtin.accesses import reads_of, writes_of
from slotsim.backend.builtin.admission import Chunk
from slotsim.backend.builtin.cache import Cache
from slotsim.backend.builtin.donation import Donation
from slotsim.backend.builtin.journal import Steps
from slotsim.backend.builtin.memory import Work
from slotsim.backend.builtin.request import Holding, Queues, Request, by_rank
from slotsim.backend.operations import Stream
from slotsim.backend.protocol import Await
from slotsim.invariants.situations import at_prefill
from slotsim.invariants.step import Output
from slotsim.scenarios.scenario import Station

Part = tuple[Request, Holding, Work]


class Batch:
    """A forward in flight. As on a GPU, an error in it is raised where its results are read."""

    def __init__(self, parts: Sequence[Part], cache: Cache, stream: Stream) -> None:
        settings, memory, works = cache.settings, cache.memory, [work for _, _, work in parts]
        self.parts = parts
        self._effect, self._result = memory.launch(works)
        self._error: Exception | None = None
        self.forward = stream.launch(
            "forward",
            self._complete,
            reads=reads_of(works, settings, memory),
            writes=writes_of(works, settings, memory),
            token_count=sum([w.count if w.tokens else settings.decode_tokens for w in works]),
        )

    def _complete(self) -> None:
        try:
            self._effect()
        except Exception as error:
            self._error = error

    def result(self) -> list[list[int]]:
        if self._error is not None:
            raise self._error
        return self._result()


class Batches:
    def __init__(self, cache: Cache, queues: Queues, donation: Donation, stream: Stream) -> None:
        self.stream = stream
        self.cache = cache
        self.queues = queues
        self.donation = donation
        self.settings = cache.settings
        self.journal = cache.journal
        self.in_flight: deque[Batch] = deque()

    def prefill(self, chunks: Sequence[Chunk]) -> Steps[None]:
        requests = [request for request, _ in chunks]
        parts = (yield from self.mix_in_decodes(requests)) if self.settings.mixed_chunk else []
        for request, count in chunks:
            start = request.holding.length
            for situation in at_prefill(request.submit):
                self.journal.reach(situation)
            parts.append(self.plan(request, count, request.tokens[start : start + count]))
        self.journal.reach("chunked-prefill", self.queues.chunked)
        self.launch(parts)
        yield self.journal.step("prefill", requests)

    def mix_in_decodes(self, prefilling: Sequence[Request]) -> Steps[list[Part]]:
        """Decodes ride along with a prefill, if nobody has to be retracted for them."""
        requests = [request for request in self.decoders() if request not in prefilling]
        if not requests or self.pages_to_decode(requests) > self.cache.pages.room:
            return []
        parts = yield from self.plan_decodes(requests)
        self.journal.reach("mixed-chunk")
        yield self.journal.step("decode", requests, "mixed")
        return parts

    def decode(self) -> Steps[bool]:
        """Launch a decode, if any request wants one."""
        while self.pages_to_decode(requests := self.decoders()) > self.cache.pages.room:
            if self.in_flight:
                yield from self.take_results()
            elif self.cache.copies.in_flight:
                yield from self.cache.copies.finish()
            elif resting := self.queues.resting_sessions():
                yield from self.cache.evict_session(resting[0])
            else:
                yield from self.retract(max(self.queues.running, key=by_rank), "memory")
        if requests:
            self.launch((yield from self.plan_decodes(requests)))
            yield self.journal.step("decode", requests)
        return bool(requests)

    def retract(self, request: Request, why: str, *, injected: bool = False) -> Steps[None]:
        """Free all that it holds and queue it again. It keeps the tokens that it has sent."""
        self.cache.release(request.holding)
        self.queues.remove(request)
        self.queues.enqueue(request)
        self.journal.reach("retraction")
        yield self.journal.step("retract", [request], why, injected=injected)

    def decoders(self) -> list[Request]:
        return [
            request
            for request in self.queues.running
            if request is not self.queues.chunked
            and request.holding.length + 1 < request.final_length
        ]

    def pages_to_decode(self, requests: Sequence[Request]) -> int:
        missing, drafts = self.cache.pages.missing, self.settings.decode_tokens
        return sum([missing(r.holding, r.holding.length + drafts) for r in requests])

    def plan_decodes(self, requests: Sequence[Request]) -> Steps[list[Part]]:
        """Every draft gets a place. Those of wrong drafts stay the request's, for its next."""
        pages, drafts = self.cache.pages, self.settings.decode_tokens
        accept = self.settings.sim.accept or (drafts,)
        yield from self.cache.make_room(pages.kv, self.pages_to_decode(requests))
        parts = []
        for request in requests:
            pages.grow(request.holding, request.holding.length + drafts)
            count = min(drafts, 1 + accept[request.decode_count % len(accept)])
            request.decode_count += 1
            parts.append(self.plan(request, count, None))
        return parts

    def plan(self, request: Request, count: int, tokens: Sequence[int] | None) -> Part:
        """The request's next `count` tokens, with a checkpoint at the last boundary among them."""
        holding, states = request.holding, self.cache.states
        start, track, track_depth = holding.length, None, 0
        holding.length += count
        if states is not None:
            settings = self.settings
            interval = settings.prefill_track_tokens if tokens else settings.decode_track_tokens
            track_depth = holding.length - holding.length % interval
            if track_depth > start:
                track = states.track(holding, track_depth)
                self.journal.reach("track-boundary", track is not None and not tokens)
        work = Work(
            row=holding.row,
            pages=holding.pages,
            windows=self.cache.pages.windows(holding),
            start=start,
            count=count,
            tokens=tokens,
            state=holding.state,
            copy_source=holding.copy_source,
            clear=holding.needs_clear,
            track=track,
            track_depth=track_depth,
        )
        holding.copy_source, holding.needs_clear = None, False
        return request, holding, work

    def launch(self, parts: Sequence[Part]) -> None:
        self.in_flight.append(Batch(parts, self.cache, self.stream))

    def take_results(self) -> Steps[None]:
        """Wait for the oldest forward, send its tokens, and let its requests donate."""
        yield Await(self.in_flight[0].forward)
        batch = self.in_flight.popleft()
        requests, donors, prefilled = [], [], []
        for (request, holding, work), picked in zip(batch.parts, batch.result(), strict=True):
            if request.held is not holding:
                continue  # It has ended, or been retracted, since the launch.
            requests.append(request)
            # Only the last chunk of a prompt picks a token.
            if work.start + work.count >= len(request.tokens):
                self.send(request, picked)
                if work.tokens:
                    prefilled.append(request)
            self.settle(request, work)
            if work.tokens or request.end:
                donors.append(request)
        station: Station = "prefill" if batch.parts[-1][-1].tokens else "decode"
        yield self.journal.step(station, requests, "results", partial=True)
        yield from self.donation.run(donors)
        for request in prefilled:
            if request.held is not None:
                self.begin_decoding(request.held)

    def send(self, request: Request, picked: list[int]) -> None:
        is_first = not request.started
        context = tuple(request.tokens) if request.submit.session and is_first else None
        if request.submit.generate == 0:
            request.end, picked = "length", []
        kept = []
        for token in picked:
            kept.append(token)
            request.tokens.append(token)
            if token in request.stop or len(request.tokens) == request.final_length:
                request.end = "stop" if token in request.stop else "length"
                self.journal.reach("stop-token", request.end == "stop")
                self.journal.reach("speculative-overshoot", len(kept) < len(picked))
                break
        cached = request.cached_tokens if is_first else None
        output = Output(request.id, tuple(kept), context=context, cached_tokens=cached)
        self.journal.outputs.append(output)

    def settle(self, request: Request, work: Work) -> None:
        """Free what the request no longer needs, now that this forward is known to be done."""
        holding = request.holding
        # The last token that was picked has not been run.
        holding.settled = min(
            work.start + work.count, len(request.tokens) - bool(request.submit.generate)
        )
        if self.cache.states is not None:
            self.cache.states.settle(holding)
        if not work.tokens:
            self.cache.pages.slide(holding)

    def begin_decoding(self, holding: Holding) -> None:
        self.cache.pages.slide(holding)  # A prompt that was not donated still has every page.
        holding.decoding = True
        if self.settings.sim.skip_decode_lock:
            self.cache.tree.unlock_state(holding.lock)
