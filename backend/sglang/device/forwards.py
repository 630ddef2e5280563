"""What a forward reads and writes, and when.

A real forward first plans: it reads the token table and the mappings into buffers of its own. Its
kernels then read and write the slots. SGLang's barrier may wait for the plan alone.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from slotsim.backend.operations import Access, Operation, Stream


class Forward:
    """The stand-in computes at once, and notes here each slot and entry that it goes to."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._entries: list[Access] = []
        self._plan = stream.place(self._entries, (), "forward")
        self._reads: defaultdict[str, list[Any]] = defaultdict(list)
        self._writes: defaultdict[str, list[Any]] = defaultdict(list)

    def plans_from(self, table: str, entries: Sequence[int] | Any) -> None:
        self._entries.append(Access(table, entries))

    def reads(self, pool: str, ids: Any) -> None:
        self._reads[pool].append(ids)

    def writes(self, pool: str, ids: Any) -> None:
        self._writes[pool].append(ids)

    def end_stage(self) -> None:
        if self._reads or self._writes:
            reads, writes = _take(self._reads), _take(self._writes)
            self._stream.touch(reads=reads, writes=writes, lane="forward")

    def end(self, token_count: int | None) -> Operation | None:
        """A batch takes its time once. With None, this is a further forward of the same batch."""
        self._stream.lanes.races.see(self._plan)
        if token_count is None:
            self.end_stage()
            return None
        reads, writes = _take(self._reads), _take(self._writes)
        return self._stream.launch("forward", reads=reads, writes=writes, token_count=token_count)


def _take(noted: dict[str, list[Any]]) -> list[Access]:
    """A copy, since some of the ids are views of the token table."""
    accesses = [Access(pool, np.concatenate(parts)) for pool, parts in noted.items()]  # type: ignore[arg-type]
    noted.clear()
    return accesses
