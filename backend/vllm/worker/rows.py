"""What the worker knows of each request: rules 1 to 3."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from slotsim.tokens import MODULUS, running_hashes, term


class WorkerError(Exception):
    """The real worker would raise on this batch, and take the engine down."""


@dataclass(slots=True)
class Row:
    name: str
    tokens: list[int]
    tables: list[list[int]]
    """For each group. They only grow, so they keep the ids of blocks that have been given up."""
    computed: int
    """The worker's own count. Under async scheduling the scheduler's runs ahead."""
    known_count: int
    """How many tokens it came with, and so has to prefill."""
    starts: deque[int]
    """Where each of its last forwards began, back to the oldest that can be in flight."""
    hashes: list[int]
    """The right hash after each token that has been fed, rejected drafts included."""
    column: int = -1
    """Where in a Mamba table its running state is."""
    accepted: int = 1
    drafts: list[int] = field(default_factory=list)
    draft_rounds: int = 0

    def feed(self, tokens: Sequence[int]) -> None:
        del self.hashes[self.computed :]
        hashed = self.hashes[-1] if self.hashes else 0
        for position, token in enumerate(tokens, self.computed):
            hashed = (hashed + term(token, position)) % MODULUS
            self.hashes.append(hashed)


class Rows(dict[str, Row]):
    def __init__(self, capacity: int, depth: int, *, keeps_preempted: bool) -> None:
        """The first-generation runner `keeps_preempted`, and is not sent their tokens again."""
        self._capacity, self._depth, self._keeps_preempted = capacity, depth, keeps_preempted

    def __missing__(self, name: str) -> Row:
        raise WorkerError(f"the worker was told to run request {name}, which it does not have")

    def update_from(self, batch: Any) -> None:
        preempted = () if self._keeps_preempted else batch.preempted_req_ids or ()
        for name in (*batch.finished_req_ids, *preempted):
            self.pop(name, None)
        for new in batch.scheduled_new_reqs:
            tokens = new.prompt_token_ids if self._keeps_preempted else new.prefill_token_ids
            self._admit(new.req_id, tokens, new.block_ids, new.num_computed_tokens)
        old = batch.scheduled_cached_reqs
        for name, blocks, computed in zip(
            old.req_ids, old.new_block_ids, old.num_computed_tokens, strict=True
        ):
            if name in getattr(old, "resumed_req_ids", ()):
                self._admit(
                    name, old.all_token_ids.get(name) or self[name].tokens, blocks, computed
                )
            elif blocks is not None:
                for table, more in zip(self[name].tables, blocks, strict=True):
                    table += more
        if len(self) > self._capacity and not self._keeps_preempted:
            raise WorkerError(f"the worker has no row for one more than {self._capacity} requests")

    def _admit(self, name: str, given: Any, tables: Sequence[list[int]], computed: int) -> None:
        tokens = list(map(int, given))
        self[name] = Row(
            name,
            tokens,
            [list(table) for table in tables],
            computed,
            known_count=len(tokens),
            starts=deque(maxlen=self._depth),
            hashes=running_hashes(tokens[:computed]).tolist(),
        )
