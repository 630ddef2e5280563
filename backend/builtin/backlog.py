"""The effects of the forwards in flight, where there is no device to queue them.

On a GPU, a copy of a state and the census's read of one queue behind those forwards. That makes a
difference only if one of them writes the state, which a sound engine never lets happen. Where it
does happen their effects are brought forward, so that the fault shows at the same step.
"""

import contextlib
from collections import deque
from collections.abc import Callable, Sequence

from slotsim.backend.builtin.memory import Effect, Slots, Work


class Backlog:
    def __init__(self, read: Callable[[Slots], tuple[int, ...]]) -> None:
        self._read = read
        self._pending: deque[tuple[Effect, list[Slots]]] = deque()

    def add(self, effect: Effect, works: Sequence[Work]) -> Effect:
        """The same effect, unless it has been brought forward by then."""
        self._pending.append((effect, [work.track for work in works if work.track is not None]))

        def complete() -> None:
            if self._pending and self._pending[0][0] is effect:
                self._pending.popleft()
                effect()

        return complete

    def catch_up(self, states: Slots) -> None:
        """Call it before these checkpoints are read."""
        written = {self._read(slot)[0] for _, tracks in self._pending for slot in tracks}
        if written and not written.isdisjoint(self._read(states)):
            with contextlib.suppress(Exception):  # It stays, and raises again as it completes.
                while self._pending:
                    self._pending[0][0]()
                    self._pending.popleft()
