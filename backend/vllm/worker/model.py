"""What a forward reads and writes, and what it samples: rules 6 and 8 to 11."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from slotsim.backend.vllm.settings import DEVICE_POOL
from slotsim.backend.vllm.worker.memory import Group, Memory, Page
from slotsim.backend.vllm.worker.rows import Row, Rows, WorkerError
from slotsim.invariants.holds import Misread
from slotsim.invariants.violation import Violation
from slotsim.tokens import MODULUS, OUTPUT_TOKENS, next_token, term

PLACEHOLDER = 0
"""The block that stands in a table for one that has been freed, or never drawn."""
_WRONG_DRAFT = OUTPUT_TOKENS.start - 1


class Query(NamedTuple):
    """One request's part of a batch: the positions from `start` to `end`, of which some draft."""

    row: Row
    start: int
    end: int
    drafts: list[int]


def checkpoint_of(known: int, computed: int, block_tokens: int) -> tuple[int, int] | None:
    """If the accepted tokens reach a boundary: which of the new states is that, and its column."""
    boundary = computed // block_tokens * block_tokens
    return (boundary - known, boundary // block_tokens - 1) if boundary >= known else None


class Model:
    def __init__(
        self, groups: Sequence[Group], draft_count: int, accept: Sequence[int], *, aligns: bool
    ) -> None:
        """With prefix caching it `aligns`: a state moves along its table as the request grows."""
        self.memory = Memory()
        self.misreads: list[Misread] = []
        self.violations: list[Violation] = []
        self.read_blocks: set[int] = set()
        self.written_blocks: set[int] = set()
        self._attention = [group for group in groups if not group.has_states]
        self._states = [group for group in groups if group.has_states]
        self._state_tokens = self._states[0].block_tokens if self._states and aligns else 0
        self._draft_count, self._accept = draft_count, accept or (draft_count,)

    def queries(self, rows: Rows, batch: Any) -> list[Query]:
        queries = []
        for name, count in batch.num_scheduled_tokens.items():
            row, width = rows[name], len(batch.scheduled_spec_decode_tokens.get(name, ()))
            start, end = row.computed, row.computed + count
            if not start < end - width <= len(row.tokens):
                raise WorkerError(
                    f"the worker was told to compute request {name} from position {start} "
                    f"to {end - width}, but has {len(row.tokens)} tokens of it"
                )
            drafts = (row.drafts + [0] * width)[:width]
            row.feed(row.tokens[start : end - width] + drafts)
            row.starts.append(start)
            queries.append(Query(row, start, end, drafts))
        return queries

    def advance_states(self, queries: Sequence[Query]) -> None:
        """Rule 6. A running state is copied to the column in which this forward ends."""
        moves = []
        for row, start, end, _ in queries if self._state_tokens else ():
            column = (end - 1) // self._state_tokens
            before = row.column if row.column >= 0 else (start - 1) // self._state_tokens
            if before >= 0 and before != column:
                moves += self._moves(row, before + row.accepted - 1, column)
                row.accepted = 1
            row.column = column
        self.copy(moves)

    def forward(self, queries: Sequence[Query]) -> list[list[int]]:
        """Every state is read before any is written, and every key written before any is read."""
        for query in queries if self._states else ():
            self._read_states(query)
        for query in queries:
            self._write_keys(query)
            self._write_states(query)
        for query in queries:
            self._read_keys(query)
        sampled = [self._sample(query) for query in queries]
        self.copy([move for query in queries for move in self._checkpoint(query)])
        return sampled

    def look_ahead(self, queries: Sequence[Query], longest: int) -> None:
        """A draft model writes keys of its own for all but its last draft, so it needs blocks."""
        for row, _, _, _ in queries:
            last = min(row.computed + len(row.drafts) - 2, longest - 1)
            for group in self._attention if last >= row.computed else ():
                self._writable(row, group, last // group.block_tokens)

    def copy(self, pairs: Sequence[tuple[int, int]]) -> None:
        for origin, target in pairs:
            self.read_blocks.add(origin)
            self.written_blocks.add(target)
        self.memory.copy_from(self.memory, pairs)

    def zero(self, blocks: Sequence[int]) -> None:
        self.written_blocks.update(blocks)
        self.memory.zero(blocks)

    def _write_keys(self, query: Query) -> None:
        """Rule 8."""
        row, start, end, _ = query
        for group in self._attention:
            size = group.block_tokens
            for index in range(start // size, (end - 1) // size + 1):
                first = max(start, index * size)
                values = row.hashes[first : min(end, (index + 1) * size)]
                block = self._writable(row, group, index)
                self.memory.write(block, group.number, first % size, values)

    def _read_keys(self, query: Query) -> None:
        row, start, end, _ = query
        for group in self._attention:
            size, table = group.block_tokens, row.tables[group.number]
            first = max(start - group.window + 1, 0) if group.window else 0
            self.read_blocks.update(table[first // size : (end - 1) // size + 1])
            for index, block in enumerate(table[first // size :], first // size):
                low, high = max(first, index * size), min(end, (index + 1) * size)
                if low >= high:
                    break
                right = tuple(row.hashes[low:high])
                owner, cells = self.memory[block]
                if owner != group.number or cells[low % size : high - index * size] != right:
                    stored = self.memory.read(block, group.number, high - index * size)
                    wrong = next(
                        at for at in range(low, high) if stored[at % size] != row.hashes[at]
                    )
                    self.misreads.append(Misread(row.name, block, wrong + 1, stored[wrong % size]))

    def _read_states(self, query: Query) -> None:
        """Rule 9. After a verify, the state to go on from is that of the last accepted token."""
        row, start, _, _ = query
        for group in self._states if start else ():
            block = self._block(row, group, max(row.column, 0) + row.accepted - 1)
            self.read_blocks.add(block)
            (stored,) = self.memory.read(block, group.number, 1)
            if stored != row.hashes[start - 1]:
                self.misreads.append(Misread(row.name, block, start, stored))

    def _write_states(self, query: Query) -> None:
        row, _, end, drafts = query
        for group in self._states:
            for at, hashed in enumerate(row.hashes[end - len(drafts) - 1 :], max(row.column, 0)):
                self.memory[self._writable(row, group, at)] = Page(group.number, (hashed,))

    def _sample(self, query: Query) -> list[int]:
        """Rule 10. The leading drafts that are right stand, with the token after them."""
        row, _, end, drafts = query
        known, sampled = end - len(drafts), []
        if known == len(row.tokens):
            for hashed, draft in zip(row.hashes[known - 1 :], [*drafts, None], strict=True):
                sampled.append(next_token(hashed))
                if sampled[-1] != draft:
                    break
        row.accepted = max(len(sampled), 1)
        row.computed = known + row.accepted - 1
        row.tokens += sampled
        row.drafts = self._draft(row) if sampled and self._draft_count else []
        return sampled

    def _draft(self, row: Row) -> list[int]:
        right_count = self._accept[row.draft_rounds % len(self._accept)]
        row.draft_rounds += 1
        hashed, token, drafts = row.hashes[row.computed - 1], row.tokens[-1], []
        for position in range(row.computed, row.computed + min(right_count, self._draft_count)):
            hashed = (hashed + term(token, position)) % MODULUS
            token = next_token(hashed)
            drafts.append(token)
        return drafts + [_WRONG_DRAFT] * (self._draft_count - len(drafts))

    def _checkpoint(self, query: Query) -> list[tuple[int, int]]:
        """Rule 11. The state at a boundary that the accepted tokens reach goes to its own block."""
        row, _, end, drafts = query
        size = self._state_tokens
        if not size or not (found := checkpoint_of(end - len(drafts), row.computed, size)):
            return []
        offset, column = found
        if column == row.column:
            row.accepted = 1
        return self._moves(row, row.column + offset, column)

    def _moves(self, row: Row, origin: int, target: int) -> list[tuple[int, int]]:
        return [
            (self._block(row, group, origin), self._writable(row, group, target))
            for group in self._states
        ]

    def _block(self, row: Row, group: Group, index: int) -> int:
        table = row.tables[group.number]
        return table[index] if index < len(table) else PLACEHOLDER

    def _writable(self, row: Row, group: Group, index: int) -> int:
        block = self._block(row, group, index)
        if block == PLACEHOLDER:
            message = (
                f"request {row.name} writes to entry {index} of its block table "
                f"in group {group.number}, which has no block"
            )
            self.violations.append(
                Violation("foreign-id", DEVICE_POOL, (), message, requests=(row.name,))
            )
        self.written_blocks.add(block)
        return block
