"""What has become of the listed faults on one version. A witness runs only once it is asked for."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from slotsim.backend.protocol import Target
from slotsim.sim.novelty.known import KnownFault
from slotsim.sim.novelty.witnesses import State
from slotsim.sim.search.trials import states_of
from slotsim.sim.workers.protocol import Workers

HAS = ("present", "unrecognised")
"""The states in which an engine has a listed fault."""


class States(dict[str, State]):
    def __init__(
        self, target: Target, workers: Callable[[], Workers], faults: Sequence[KnownFault]
    ) -> None:
        """A published release never changes, so it has the faults that are listed for it."""
        plain = Target(backend=target.backend, engine=target.engine)
        release = target.engine if replace(target, files=()) == plain else None
        listed = (each for each in faults if each.is_published and release in each.entry.releases)
        super().__init__({fault.name: "present" for fault in listed})
        self._workers, self._faults = workers, {fault.name: fault for fault in faults}

    def __missing__(self, name: str) -> State:
        self.update(states_of(self._workers(), [self._faults[name]]))
        return self[name]

    def vouching_for(self, faults: Iterable[KnownFault]) -> list[KnownFault]:
        """Mark those that are known to be present, so that no worker runs their witnesses."""
        return [
            replace(fault, is_vouched_for=True) if self.get(fault.name) == "present" else fault
            for fault in faults
        ]
