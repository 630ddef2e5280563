"""The effects of the forwards and copies in flight, where there is no device to queue them.

On a GPU, a copy of a state and the census's read of one queue behind those forwards. That makes a
difference only if one of them writes the state. Then all effects are brought forward, so that a
fault shows at the same step.
"""

import contextlib
from collections.abc import Callable, Sequence

from slotsim.backend.builtin.memory import Effect, Slots, Work


class Backlog:
    def __init__(self, read: Callable[[Slots], tuple[int, ...]]) -> None:
        self._read = read
        self._pending: dict[Effect, list[Slots]] = {}
        """In the order of their launch, which no wait can contradict."""

    def add(self, effect: Effect, works: Sequence[Work] = ()) -> Effect:
        """The same effect, unless it has been brought forward by then."""
        self._pending[effect] = [work.track for work in works if work.track is not None]

        def complete() -> None:
            if self._pending.pop(effect, None) is not None:
                effect()

        return complete

    def catch_up(self, states: Slots) -> None:
        """Call it before these checkpoints are read."""
        written = {self._read(slot)[0] for tracks in self._pending.values() for slot in tracks}
        if written and not written.isdisjoint(self._read(states)):
            with contextlib.suppress(Exception):  # It stays, and raises again as it completes.
                for effect in list(self._pending):
                    effect()
                    del self._pending[effect]
