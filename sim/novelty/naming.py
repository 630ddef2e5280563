"""Explain and name the change's findings, where its workers have not done so."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from slotsim.errors import SlotsimError
from slotsim.sim.limits import time_limit_s
from slotsim.sim.novelty import likeness
from slotsim.sim.novelty.known import KnownFault
from slotsim.sim.novelty.listing import expected_on
from slotsim.sim.novelty.states import HAS, States
from slotsim.sim.novelty.witnesses import first_that_fits
from slotsim.sim.search.campaign import Discovery
from slotsim.sim.search.trials import DIFFERED, try_each
from slotsim.sim.workers.protocol import Job, Workers, call


class Naming:
    def __init__(
        self,
        change: Callable[[], Workers],
        faults: Sequence[KnownFault],
        on_change: States,
        on_base: States,
    ) -> None:
        self._change, self._faults = change, faults
        self._on_change, self._on_base = on_change, on_base
        self._times_met: Counter[str] = Counter()

    def explain(self, found: Discovery) -> None:
        """Run it again, for its slot's life or its wait, and for its name."""
        if found.finding.station is None:  # The run hung or died.
            return
        (trial,) = try_each(self._change(), [found.scenario], self._vouched(found))
        if trial.result is None or trial.result.digest != found.result.digest:
            raise SlotsimError(trial.trouble or DIFFERED)
        found.finding = trial.result.findings[found.result.findings.index(found.finding)]
        found.result = trial.result
        if found.finding.name:
            self._times_met[found.finding.name] += 1

    def met_before(self, found: Discovery) -> KnownFault | None:
        """Which of the faults that `explain` has named it is. That mostly takes one run.

        An old fault's cure may end a new one too, so all that the base lacks are tried first.
        """
        if found.finding.station is None or not self._times_met:
            return None
        faults = sorted(self._vouched(found), key=lambda fault: -self._times_met[fault.name])
        lacked = [fault for fault in faults if self._on_base[fault.name] not in HAS]
        old = [fault for fault in faults if self._times_met[fault.name] and fault not in lacked]
        fault = self._first_of([*lacked, *old], found)
        if fault is None or not self._times_met[fault.name]:
            return None
        self._times_met[fault.name] += 1
        return fault

    def is_still_met(self, name: str, unnamed: Iterable[Discovery]) -> bool:
        """Whether one of these is the listed fault, although its witness passes on the change."""
        for found in unnamed:
            faults = [each for each in self._vouched(found) if each.name == name]
            covers = any(each.entry.covers(found.finding) for each in faults)
            if covers and self._first_of(faults, found):
                return True
        return False

    def _first_of(self, faults: Sequence[KnownFault], found: Discovery) -> KnownFault | None:
        work = functools.partial(
            first_that_fits, faults, found.finding, found.result, found.scenario
        )
        fault = call(self._change(), Job(work, time_limit_s(found.scenario)))
        return fault if isinstance(fault, KnownFault) else None

    def name_again(self, found: Discovery) -> None:
        """The run was not tested for a listed fault whose witness fails only on the base."""
        expected = expected_on(found.result.info, self._faults)
        if found.finding.name or found.hangs or not any(map(self._has_moved, expected)):
            return
        (trial,) = try_each(self._change(), [found.scenario], self._vouched(found))
        if trial.result and (named := likeness.with_cause(found.finding, trial.result.findings)):
            found.finding, found.result = named, trial.result

    def _vouched(self, found: Discovery) -> list[KnownFault]:
        """The list, marked so that no worker runs a witness whose outcome is known."""
        moved = (
            replace(fault, is_vouched_for=True) if self._has_moved(fault) else fault
            for fault in expected_on(found.result.info, self._faults)
        )
        return self._on_change.vouching_for(moved)

    def _has_moved(self, fault: KnownFault) -> bool:
        """The change may only have let its witness pass."""
        is_gone = bool(fault.entry.cure) and self._on_change[fault.name] != "present"
        return is_gone and self._on_base[fault.name] == "present"
