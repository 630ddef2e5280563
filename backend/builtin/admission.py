"""Admit and refuse. An admission draws slots before it knows its answer, so a refusal undoes it."""

from slotsim.backend.builtin.cache import Cache
from slotsim.backend.builtin.host import Host
from slotsim.backend.builtin.journal import Steps
from slotsim.backend.builtin.request import Holding, Queues, Rejection, Request
from slotsim.backend.builtin.tree import Node
from slotsim.invariants.step import Excuse
from slotsim.scenarios.events import RefusalExit

Chunk = tuple[Request, int]
"""A request, and how many tokens of its prompt the next forward takes."""


class Admission:
    def __init__(self, cache: Cache, queues: Queues) -> None:
        self.cache = cache
        self.queues = queues
        self.settings = cache.settings
        self.journal = cache.journal
        self.injected: dict[str, RefusalExit] = {}
        self.blocked: Request | None = None
        """The request for which the last pass had no row, or too few pages."""

    def run_pass(self) -> Steps[list[Chunk]]:
        """Choose the next prefill, with an alloc group open for the Mamba slots that it draws."""
        self.blocked = None
        if not self.queues.waiting and self.queues.chunked is None:
            return []
        states = self.cache.states
        if states is not None:
            states.pool.open_alloc_group(len(self.queues.waiting))
        chunks: list[Chunk] = []
        refusal = yield from self.fill(chunks)
        if states is not None and refusal != "schedule":
            states.pool.close_alloc_group()
        return chunks

    def fill(self, chunks: list[Chunk]) -> Steps[RefusalExit | None]:
        """Add chunks until the batch is full, or return the refusal that ends the pass."""
        budget_tokens = self.settings.chunk_tokens
        while budget_tokens > 0 and (request := self.next_request()) is not None:
            if request is not self.queues.chunked:
                refusal = yield from self.admit(request)
            elif self.injected.get(request.id) == "schedule":
                refusal = yield from self.refuse(request, "schedule")
            else:
                refusal = None
            if refusal is None:
                remaining = len(request.tokens) - request.holding.length
                count = int(min(remaining, budget_tokens))
                chunks.append((request, count))
                budget_tokens -= count
                self.queues.chunked = request if count < remaining else None
            elif refusal != "gate":
                return refusal
        return None

    def next_request(self) -> Request | None:
        if self.queues.chunked is not None or not self.queues.waiting:
            return self.queues.chunked
        request = self.queues.waiting[0]
        if self.cache.rows.available or (request.session and request.session.holding):
            return request
        self.blocked = request
        return None

    def admit(self, request: Request) -> Steps[RefusalExit | None]:
        session, states, salt = request.session, self.cache.states, request.submit.cache_salt
        holding = request.held = (session and session.holding) or self.cache.hold(session, salt)
        if holding.length == 0:
            yield from self.match(request)
        cached = max(holding.length, holding.lock.node.depth)
        if refusal := self.judge(request, cached):
            return (yield from self.refuse(request, refusal))

        pages = self.cache.pages
        yield from self.cache.make_room(pages.kv, pages.missing(holding, len(request.tokens)))
        if states is not None:
            yield from self.cache.make_room(states.pool, states.missing(holding))
            states.equip(holding)
        pages.grow(holding, len(request.tokens))
        self.journal.reach("session-turn", holding.length > 0)
        holding.length = holding.settled = cached
        if request.admitted_ms is None:
            request.admitted_ms, request.cached_tokens = self.journal.now_ms, cached
        holding.decoding = False
        self.queues.waiting.remove(request)
        self.queues.running.append(request)
        yield self.journal.step("admit", [request])
        return None

    def match(self, request: Request) -> Steps[None]:
        """Lock the longest cached prefix. If it has a state, draw the slot to copy that into."""
        holding, states = request.holding, self.cache.states
        if self.cache.host is not None:
            yield from self.load_back(request, self.cache.host)
        node = self.longest_prefix(request)
        self.cache.pages.borrow(holding, node)
        self.journal.reach("prefix-hit", node.depth)
        if states is None or node.state is None:
            holding.needs_clear = True
            return
        if holding.state is None:
            yield from self.cache.make_room(states.pool, 1)
            holding.state = states.pool.alloc()
        holding.copy_source = node.state
        self.journal.reach("copy-on-write")
        yield self.journal.step("admit", [request], "copy-on-write", partial=True)

    def load_back(self, request: Request, host: Host) -> Steps[None]:
        """Give the device's tree a longer prefix from the host's, if there is one and it fits."""
        cache, holding, tokens = self.cache, request.holding, request.tokens
        node = host.longest_prefix(tokens, _most_cached(request), holding.salt)
        if node.depth <= self.longest_prefix(request).depth:
            return
        above = cache.tree.descend(cache.tree.root, tokens, node.depth, holding.salt)
        cache.pages.borrow(holding, above)  # Or making room could evict it.
        page_count = host.device.pages_between(above, node.depth)
        if page_count > cache.pages.room:
            self.journal.reach("load-back-declined")
            return
        yield from cache.make_room(cache.pages.kv, page_count)
        if cache.states is not None:
            yield from cache.make_room(cache.states.pool, 1)
        host.load_back(node, above, tokens)
        yield self.journal.step("admit", [request], "load-back", partial=True)

    def longest_prefix(self, request: Request) -> Node:
        tree, most = self.cache.tree, _most_cached(request)
        for node in tree.descend(tree.root, request.tokens, most, request.holding.salt).path():
            has_state = self.cache.states is None or node.state is not None
            if has_state and self.cache.pages.can_resume(node):
                return node
        return tree.root

    def judge(self, request: Request, cached: int) -> RefusalExit | None:
        if request.id in self.injected:
            return self.injected[request.id]
        gate = self.settings.sim.max_uncached_tokens
        if gate is not None and request.prompt_length - cached > gate and not request.started:
            return "gate"
        # Leave room for one decode of each running request, or it would be retracted at once.
        decode_tokens = self.settings.decode_tokens
        needed = self.cache.pages.missing(request.holding, len(request.tokens) + decode_tokens)
        reserved = len(self.queues.running) * self.settings.pages_for(decode_tokens)
        if needed + reserved > self.cache.pages.room:
            self.blocked = request
            return "budget"
        return None

    def refuse(self, request: Request, exit: RefusalExit) -> Steps[RefusalExit]:
        """Back out. `budget` and `schedule` leave the request queued; `gate` answers it."""
        self.note_refusal(request, exit)
        if request.holding.length == 0:
            self.forget_match(request.holding)
        self.give_back(request, exit)
        if exit == "gate":
            limit = None if request.id in self.injected else self.settings.sim.max_uncached_tokens
            gate = Excuse("too-long", limit or 0)
            self.queues.answer(request, "rejected", Rejection("too many uncached tokens", gate))
        elif request is not self.queues.chunked:
            request.held = None
        injected = self.injected.pop(request.id, None) is not None
        yield self.journal.step("refuse", [request], exit, injected=injected)
        return exit

    def forget_match(self, holding: Holding) -> None:
        self.cache.pages.borrow(holding, self.cache.tree.root)
        holding.copy_source = None
        holding.needs_clear = False

    def give_back(self, request: Request, exit: RefusalExit) -> None:
        """Return what this admission drew, by whichever exit it leaves.

        drawn by this admission      request -> free
        drawn for an earlier chunk   stays: the batch that is running needs it
        drawn for a session          stays: the session owns it until it closes
        """
        holding = request.holding
        drawn_by_this_admission = request is not self.queues.chunked
        if drawn_by_this_admission and holding.session is None:
            self.cache.rows.free(holding.row)
            if holding.state is not None:
                self.cache.pools["mamba"].free(holding.state)

    def note_refusal(self, request: Request, exit: RefusalExit) -> None:
        holding, states, reach = request.holding, self.cache.states, self.journal.reach
        reach("refusal")
        reach("refusal-after-hit", holding.copy_source is not None)
        reach("refusal-between-chunks", request is self.queues.chunked)
        reach(
            "refusal-in-session", holding.session and (holding.length or holding.state is not None)
        )
        reach("group-left-open", exit == "schedule" and states and len(states.pool.alloc_group))


def _most_cached(request: Request) -> int:
    # The last token is always computed, since its forward picks the next.
    most = len(request.tokens) - 1
    if request.submit.logprob_start is not None and not request.started:
        return min(most, request.submit.logprob_start)
    return most
