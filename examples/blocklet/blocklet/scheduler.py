"""Admit a request once all of its blocks fit, run it a token at a time, and release it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from blocklet.pool import BLOCK_TOKENS, BlockPool


@dataclass
class Request:
    name: str
    tokens: list[int]
    final_length: int
    blocks: list[int] = field(default_factory=list)
    stored_tokens: int = 0

    @property
    def block_count(self) -> int:
        return math.ceil(self.final_length / BLOCK_TOKENS)


class Scheduler:
    def __init__(self, block_count: int, model: Callable[[Sequence[int]], int]) -> None:
        self.pool, self.model = BlockPool(block_count), model
        self.waiting: list[Request] = []
        self.running: list[Request] = []

    def admit(self) -> bool:
        """Start the first waiting request, if it fits."""
        request, pool = self.waiting[0], self.pool
        hits = pool.match(tuple(request.tokens))
        shared_already = sum(pool.references[block] > 0 for block in hits)
        if request.block_count - shared_already > len(pool.free):
            return False
        for block in hits:
            pool.share(block)
        request.blocks = hits + [pool.take() for _ in range(request.block_count - len(hits))]
        request.stored_tokens = len(hits) * BLOCK_TOKENS
        self.running.append(self.waiting.pop(0))
        return True

    def forward(self, request: Request) -> int:
        """Store the request's new tokens, and give the next. The model reads only the blocks."""
        pool = self.pool
        for length in range(request.stored_tokens + 1, len(request.tokens) + 1):
            block = request.blocks[(length - 1) // BLOCK_TOKENS]
            pool.tokens[block].append(request.tokens[length - 1])
            if length % BLOCK_TOKENS == 0:
                pool.cache(tuple(request.tokens[:length]), block)
        request.stored_tokens = len(request.tokens)
        token = self.model([each for block in request.blocks for each in pool.tokens[block]])
        request.tokens.append(token)
        return token

    def release(self, request: Request) -> None:
        """The last blocks go first, since a prefix's start is the likelier to be used again."""
        (self.running if request.blocks else self.waiting).remove(request)
        for block in reversed(request.blocks):
            self.pool.release(block)
