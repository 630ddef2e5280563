"""Donate: a request offers its pages and a state to the tree, after a chunk and when it ends."""

from collections.abc import Sequence

from slotsim.backend.builtin.cache import Cache
from slotsim.backend.builtin.journal import Steps
from slotsim.backend.builtin.request import Holding, Queues, Request, Session
from slotsim.backend.builtin.states import States
from slotsim.backend.builtin.tree import Node


class Donation:
    def __init__(self, cache: Cache, queues: Queues) -> None:
        self.cache = cache
        self.queues = queues
        self.journal = cache.journal

    def run(self, requests: Sequence[Request]) -> Steps[None]:
        """Serve those of a batch that have ended, or that have something new to give."""
        donors = [request for request in requests if request.end or self.new_depth(request)]
        if self.cache.states is not None:
            # Each may have to evict first, and stations do not nest.
            for request in donors:
                yield from self.donate([request])
        elif donors:
            yield from self.donate(donors)

    def new_depth(self, request: Request) -> int:
        """How deep a prefix it can give to the tree, or 0 if none deeper than it borrows."""
        holding, states = request.holding, self.cache.states
        if (request.end and request.session) or request.submit.skip_insert:
            return 0
        if states is None:
            depth = holding.settled - holding.settled % self.cache.settings.page_size
        else:
            checkpoint = states.checkpoint(holding)
            depth = checkpoint.depth if checkpoint else 0
        return depth if depth > holding.lock.node.depth else 0

    def donate(self, requests: Sequence[Request]) -> Steps[None]:
        states = self.cache.states
        for request in requests:
            if states is not None and self.new_depth(request):
                yield from self.make_room(request, states)
        with self.cache.pages.free_group():
            for request in requests:
                if request.end is None:
                    self.give(request)
                else:
                    self.finish(request)
                    self.queues.answer(request, request.end)
        finished = all(request.end for request in requests)
        yield self.journal.step("donate", requests, "finished" if finished else "running")

    def make_room(self, request: Request, states: States) -> Steps[None]:
        """Find the slot that the donation will draw, for a copy or as a replacement."""
        self.journal.reach("donation-empty-pool", states.pool.available == 0)
        if request.end and not states.draws_at_finish and not states.int8:
            return
        if states.cached_pool.available + self.cache.tree.evictable_states == 0:
            self.release_consumed_prefix(request.holding)
        yield from self.cache.make_room(states.cached_pool, 1)

    def release_consumed_prefix(self, holding: Holding) -> None:
        """The first forward has copied the prefix's state, so this request can do without it.

        Its locks on the pages stay, and so does any other request's lock on the state.
        """
        self.cache.tree.unlock_state(holding.lock)

    def give(self, request: Request) -> None:
        """Cache a deeper prefix, which the request borrows from then on."""
        holding, pages = request.holding, self.cache.pages
        node = pages.donate(holding, request.tokens, self.new_depth(request))
        if self.cache.states is not None:
            self.give_state(request, self.cache.states, node)
        pages.borrow(holding, node)
        if self.cache.host is not None:
            self.cache.host.write_through(node, request.tokens, holding.salt)
        self.journal.reach("donation-finished" if request.end else "donation-running")

    def give_state(self, request: Request, states: States, node: Node) -> None:
        holding = request.holding
        checkpoint = states.checkpoint(holding)
        assert checkpoint is not None
        self.journal.reach("donation-refused", node.state is not None)
        if states.int8:
            states.donate_copy(checkpoint, node)
            if request.end:
                states.release(holding)
        elif request.end:
            states.donate_finished(holding, checkpoint, node)
        else:
            states.donate_running(holding, checkpoint, node)

    def finish(self, request: Request) -> None:
        holding = request.holding
        if request.plain_session is not None:
            request.plain_session.history = tuple(request.tokens)
        if request.session is not None:
            self.keep_for_session(request, request.session)
        elif self.new_depth(request):
            self.give(request)
            self.cache.pages.release(holding)
            self.cache.rows.free(holding.row)
        else:
            self.cache.release(holding)

    def keep_for_session(self, request: Request, session: Session) -> None:
        """The next turn goes on from these slots, unless forwards have run past the history."""
        holding = request.holding
        session.history = tuple(request.tokens)
        if holding.length > len(session.history):
            self.cache.release(holding)
        elif self.cache.states is not None:
            holding.settled = holding.length
            self.cache.states.settle(holding)
