"""Check each step of a run, and keep the run's record: findings, outputs and digest."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import get_args

from msgspec.structs import replace

from slotsim.backend import probes
from slotsim.backend.operations import Operation
from slotsim.backend.operations.races import Races, Work
from slotsim.backend.protocol import Server
from slotsim.invariants.drained import check_drained
from slotsim.invariants.holds import Census
from slotsim.invariants.step import Site, Step, Sync
from slotsim.invariants.sync import describe_sync
from slotsim.invariants.violation import Violation, joined
from slotsim.scenarios.events import Message
from slotsim.scenarios.scenario import Kind
from slotsim.sim.readings import Readings
from slotsim.sim.results import Finding, Moment, label_of

Observer = Callable[[Moment], None]

_GRAVEST_FIRST = get_args(Kind)


@dataclass(slots=True)
class _Checked:
    """One server, as it was at its latest step."""

    name: str | None
    readings: Readings
    step: Step = Step("idle")  # noqa: RUF009 (it is frozen)
    step_number: int = 0

    def leftovers(self) -> list[Violation]:
        """What the census shows as still held or locked."""
        pools = self.readings.census.pools if self.readings.census else ()
        return [violation for pool in pools for violation in check_drained(pool)]


class Judge:
    def __init__(
        self,
        servers: Mapping[str | None, Server],
        observers: Sequence[Observer],
        races: Races,
        *,
        fail_on_risks: bool = False,
        in_part: bool = False,
    ) -> None:
        self.findings: list[Finding] = []
        self.risks: list[Finding] = []
        """Those that are only reported."""
        self.step_count = 0
        self.outputs: dict[str, list[int]] = {}
        self.rejected: dict[str, str] = {}
        self.reached: Counter[str] = Counter()
        self.served = self.progress = 0
        self.ran: set[probes.Statement] = set()
        self.reached_last: tuple[str, ...] = ()
        self._servers = {
            name: _Checked(name, Readings(name, server, races, in_part=in_part))
            for name, server in servers.items()
        }
        self._first = next(iter(self._servers.values()))
        """It stands for the engine where no server is named. Its checker also takes all outputs,
        since a client has one answer, whichever servers send it."""
        self._observers = observers
        self._races = races
        self._fail_on_risks = fail_on_risks
        self._injected = False
        self._first_syncs: dict[tuple[str, Site], tuple[Sync, Finding]] = {}
        self._sync_counts: Counter[tuple[str, Site]] = Counter()
        self._hash = hashlib.blake2b(digest_size=8)

    def expect(self, message: Message) -> None:
        for checked in self._servers.values():
            checked.readings.checker.expect(message)

    def see_launch(self, operation: Operation) -> None:
        for checked in self._servers.values():
            checked.readings.see_launch(operation)

    def see_touch(self, work: Work) -> None:
        for checked in self._servers.values():
            checked.readings.see_touch(work)

    def see(self, step: Step, time_ms: float, server: str | None) -> None:
        self.step_count += 1
        branches = probes.take_hits()
        checked = self._servers.get(server, self._first)
        checked.step, checked.step_number, self.reached_last = step, self.step_count, step.reached
        self._injected |= step.injected
        for situation in step.reached:
            self.reached[situation] += 1
        for sync in step.syncs:
            self._note_sync(sync, checked)
        readings, answers = checked.readings, self._first.readings.checker
        violations = readings.take(step, answers.unanswered_count)
        census = readings.census
        violations += self._races.take(checked.name)
        line = f"{checked.name or ''}{step.station}{step.requests}{step.variant}{time_ms}"
        for output in step.outputs:
            violations += answers.check_output(output)
            self.outputs.setdefault(output.request, []).extend(output.tokens)
            self.progress += len(output.tokens) + (output.end is not None)
            if output.end == "rejected":
                self.rejected[output.request] = output.reason
            line += f"{output.tokens}{output.end}"
        self._hash.update(line.encode("utf-8", "replace"))
        if census and step.station in ("admit", "donate"):
            self._hash_ids(census, step.requests if readings.was_crowded else None)
        if step.crash:
            violations.append(Violation("crash", None, (), step.crash.message))
        if violations:
            self.report(violations, server)
        else:
            self.served += sum(output.end in ("length", "stop") for output in step.outputs)
        ran, gaps = probes.take(), probes.take_gaps()
        self.ran |= ran
        moment = Moment(self.step_count, time_ms, step, census, ran, gaps, checked.name, branches)
        for observer in self._observers:
            observer(moment)
        probes.hits.clear()  # The census has called the engine too.

    @property
    def has_read_parts(self) -> bool:
        return any(checked.readings.has_read_parts for checked in self._servers.values())

    def has_leftovers(self) -> bool:
        self._read_in_full()
        return any(checked.leftovers() for checked in self._servers.values())

    def report_leftovers(self) -> None:
        self._read_in_full()
        for name, checked in self._servers.items():
            self.report(checked.leftovers(), name)

    def _read_in_full(self) -> None:
        """The last census of a run is a whole one."""
        for name, checked in self._servers.items():
            self.report(checked.readings.complete(), name)

    def report(self, violations: list[Violation], server: str | None) -> None:
        checked = self._servers.get(server, self._first)
        step = checked.step
        for violation in sorted(violations, key=lambda each: _GRAVEST_FIRST.index(each.kind)):
            crash = (violation.crash or step.crash) if violation.kind == "crash" else None
            frames = crash.frames if crash else ()
            site = frames[-1] if frames else step.site
            if violation.race:
                site = next(iter(violation.race.later.frames), site)
            is_accepted = violation.kind == "risk" and not self._fail_on_risks
            (self.risks if is_accepted else self.findings).append(
                Finding(
                    kind=violation.kind,
                    pool=violation.pool,
                    ids=violation.ids,
                    step=checked.step_number,
                    station=step.station,
                    requests=violation.requests or step.requests,
                    site=str(site) if site else None,
                    function=site.function if site else None,
                    message=violation.message,
                    injected=self._injected,
                    label=label_of(step),
                    note=violation.note,
                    frames=frames,
                    server=checked.name,
                    variant=step.variant,
                    raised=crash.exception if crash else None,
                    race=violation.race,
                )
            )

    def syncs(self) -> list[Finding]:
        """A finding for each station and line. They stay apart, since they do not end a run."""
        findings = []
        for key, (sync, first) in self._first_syncs.items():
            count = self._sync_counts[key]
            violation = describe_sync(sync, count)
            findings.append(
                replace(first, message=violation.message, note=violation.note, count=count)
            )
        return findings

    def _note_sync(self, sync: Sync, checked: _Checked) -> None:
        step, key = checked.step, (sync.station, sync.site)
        self._sync_counts[key] += 1
        if key not in self._first_syncs:
            own_step = sync.station == step.station
            first = Finding(
                kind="sync",
                step=self.step_count,
                station=sync.station,
                requests=step.requests if own_step else (),
                site=str(sync.site),
                function=sync.site.function,
                message="",
                injected=self._injected,
                label=label_of(step) if own_step else sync.station,
                server=checked.name,
            )
            self._first_syncs[key] = sync, first

    def digest(self) -> str:
        return self._hash.hexdigest()

    def _hash_ids(self, census: Census, requests: Sequence[str] | None) -> None:
        """Fold in who holds which ids. In a crowd, only what any part has: these requests' ids."""
        for pool in census.pools:
            if requests is None:
                held = [one.ids for one in pool.entries] + [one.ids for one in pool.holds]
            else:
                own = [one for one in pool.holds if one.party == "request" and one.name in requests]
                held = [[len(pool.free)], *(one.ids for one in sorted(own, key=attrgetter("name")))]
            self._hash.update(joined(held).astype("<i8", copy=False).data)
