"""A run's operations, as bars on the timeline's axis of steps.

Step n is the column from n to n + 1, and happens in its middle. The virtual time between two steps
is spread evenly between their middles, so bars keep their order however many fall in one gap.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from slotsim.backend.operations import Access, Operation
from slotsim.invariants.violation import ranges
from slotsim.sim.results import Moment
from slotsim.sim.timeline.records import Bar, Touched, Track, on_server
from slotsim.sim.timeline.tables import Numbering, runs


class BarLog:
    def __init__(self) -> None:
        self.tracks: Numbering[Track] = Numbering()
        self.bars: list[Bar] = []
        self._launched: list[tuple[Operation, float]] = []
        self._in_flight: list[tuple[Operation, Bar]] = []
        self._last_ms = 0.0
        self._is_forward_due = False
        """The last step gave `forward_tokens`, whose forward is launched once it has been seen."""

    def see_launch(self, operation: Operation) -> None:
        # What takes no time on the wire and is nobody's only wakes a server.
        if operation.lane != "wire" or operation.latency_ms or operation.requests:
            self._launched.append((operation, operation.lanes.env.now))

    def see_step(self, moment: Moment) -> None:
        """Place all that has happened since the last step."""
        number, time_ms = moment.number, moment.time_ms
        gap_ms, self._last_ms = time_ms - self._last_ms, time_ms

        def place(at_ms: float) -> float:
            return round(number + 0.5 - ((time_ms - at_ms) / gap_ms if gap_ms else 0), 3)

        for index, (operation, at_ms) in enumerate(self._launched):
            track = self.tracks[_track_of(operation)]
            step = number - (self._is_forward_due and index == 0)
            self.bars.append(_bar_of(operation, track, step, place(at_ms)))
            self._in_flight.append((operation, self.bars[-1]))
        self._launched.clear()
        self._is_forward_due = moment.step.forward_tokens > 0
        for operation, bar in self._in_flight:
            if operation.started_ms is not None:
                end_ms = operation.started_ms + operation.latency_ms
                bar.times_ms = operation.started_ms, end_ms
                bar.start = place(operation.started_ms) if bar.start is None else bar.start
                bar.end = place(end_ms) if operation.done else None
        self._in_flight = [each for each in self._in_flight if not each[0].done]

    def begin_at(self, step: int) -> None:
        self.bars = [bar for bar in self.bars if bar.end is None or bar.end >= step]


def _track_of(operation: Operation) -> Track:
    title: str = operation.lane
    if title == "store":
        title = "prefetch" if operation.writes else "backup" if operation.reads else "lookup"
    elif title == "wire":
        title = "send" if operation.requests or operation.writes else "message"
        return Track(None, operation.lane, operation.stream.name, title)
    return Track(operation.server, operation.lane, operation.stream.name, title)


def _bar_of(operation: Operation, track: int, step: int, launch: float) -> Bar:
    bar = Bar(track, operation.number, (), step, launch, requests=operation.requests)
    if operation.lane == "forward":  # It reads all that its requests hold, which their step shows.
        count = operation.token_count
        bar.words = (f"{count:,} token{'s' * (count != 1)}",) if count else ()
        return bar
    reads, writes = _slots(operation, operation.reads), _slots(operation, operation.writes)
    for verb, by_pool in (("reads", reads), ("writes", writes)):
        bar.words += tuple(f"{verb} {pool} {ranges(ids.tolist())}" for pool, ids in by_pool.items())
    if operation.lane == "wire":
        bar.touched = tuple(
            Touched(pool, first, count)
            for pool, ids in (reads | writes).items()
            for _, first, count in runs(0, ids).tolist()
        )
    return bar


def _slots(operation: Operation, accesses: Iterable[Access]) -> dict[str, NDArray[np.intp]]:
    by_pool: defaultdict[str, list[NDArray[np.intp]]] = defaultdict(list)
    for access in accesses:
        space = operation.lanes.races.space_of(access, operation.server)
        if len(access.ids) and not space.table:
            pool = on_server(access.server or operation.server, space.pool)
            by_pool[pool].append(np.asarray(access.ids, dtype=np.intp) // space.unit)
    return {pool: np.unique(np.concatenate(ids)) for pool, ids in by_pool.items()}
