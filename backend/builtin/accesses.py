"""Which slots a forward reads and writes. The ids are read only if somebody asks."""

from collections.abc import Iterator, Sequence

from slotsim.backend.builtin.config import Settings
from slotsim.backend.builtin.memory import Memory, Slots, Work
from slotsim.backend.operations import Access


def reads_of(works: Sequence[Work], settings: Settings, memory: Memory) -> Iterator[Access]:
    for work in works:
        end = settings.pages_for(work.start)
        far = max(0, work.start - settings.sim.sliding_window) // settings.page_size
        yield from _accesses(
            memory,
            ("req", work.row),
            ("kv", work.pages[:end]),
            ("swa", None if work.windows is None else work.windows[far:end]),
            ("mamba", work.state if work.copy_source is None and not work.clear else None),
            ("checkpoint" if settings.checkpoint_count else "mamba", work.copy_source),
        )


def writes_of(works: Sequence[Work], settings: Settings, memory: Memory) -> Iterator[Access]:
    for work in works:
        new = slice(work.start // settings.page_size, settings.pages_for(work.start + work.count))
        yield from _accesses(
            memory,
            ("req", work.row),
            ("kv", work.pages[new]),
            ("swa", None if work.windows is None else work.windows[new]),
            ("mamba", work.state),
            ("mamba", work.track),
        )


def _accesses(memory: Memory, *touched: tuple[str, Slots | None]) -> Iterator[Access]:
    for pool, slots in touched:
        if slots is not None and len(slots):
            yield Access(pool, memory.read(slots))
