"""What the blocks of a tier hold. Groups overlay one memory, so each overwrites the others'."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

Cells = tuple[int, ...]


class Group(NamedTuple):
    """Layers that share one block table."""

    number: int
    block_tokens: int
    has_states: bool
    window: int | None
    """How many positions a token attends to, if not to all."""


class Page(NamedTuple):
    group: int
    cells: Cells
    """The hash after each token of an attention block, or the one of a Mamba state."""

    @property
    def identity(self) -> int:
        """It stays the same while a request appends to the block, which disturbs no reader."""
        return (self.group + 1) << 32 | self.cells[0] if self.cells else 0


ZEROS = Page(-1, ())


class Memory(dict[int, Page]):
    """It notes each block that changes, so that a census need read only those."""

    def __init__(self) -> None:
        self._written: set[int] = set()

    def take_written(self) -> set[int]:
        written, self._written = self._written, set()
        return written

    def __setitem__(self, block: int, page: Page) -> None:
        self._written.add(block)
        super().__setitem__(block, page)

    def zero(self, blocks: Iterable[int]) -> None:
        for block in list(blocks):
            self._written.add(block)
            self.pop(block, None)

    def __missing__(self, block: int) -> Page:
        return ZEROS

    def read(self, block: int, group: int, count: int) -> Cells:
        """The first cells, as this group sees them. Another group's are of no use to it."""
        owner, cells = self[block]
        cells = cells[:count] if owner == group else ()
        return cells + (0,) * (count - len(cells))

    def write(self, block: int, group: int, offset: int, values: Sequence[int]) -> None:
        owner, old = self[block]
        rest = old[offset + len(values) :] if owner == group else ()
        self[block] = Page(group, (*self.read(block, group, offset), *values, *rest))

    def copy_from(self, other: "Memory", pairs: Iterable[tuple[int, int]]) -> None:
        """From each first block to its second, all at once."""
        for target, page in [(target, other[origin]) for origin, target in pairs]:
            self[target] = page
