"""Replay a failure under the tracer and the watchpoint, to have all that clues are drawn from."""

from dataclasses import dataclass, field

from slotsim.backend.protocol import Engine
from slotsim.invariants.holds import Census, holder_name
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.blame.scope import Scope
from slotsim.sim.blame.sources import abandoned_source
from slotsim.sim.blame.subjects import Reading, Subject, pool_in, subject_of
from slotsim.sim.blame.trace import Act, Tracer
from slotsim.sim.blame.watch import Watch
from slotsim.sim.results import Finding, Moment, Result
from slotsim.sim.runner import execute

TRACED_STEPS = 80
"""How many of a run's last steps are recorded."""
EARLIER_HANDOVERS = 2


@dataclass
class Scene:
    finding: Finding
    acts: list[Act] = field(default_factory=list)
    watch: Watch | None = None
    steps: frozenset[int] = frozenset()
    """Where it went wrong: the failing step, and that in which a holder of the slot ended."""
    depth: int | None = None
    """Of wrong content: how many tokens lead to the end of the slot's node."""

    @property
    def close_acts(self) -> list[Act]:
        return [act for act in self.acts if act.step in self.steps]


def scene_of(
    engine: Engine, scenario: Scenario, result: Result, finding: Finding, scope: Scope
) -> Scene:
    scene, subjects = Scene(finding, steps=frozenset([finding.step])), list[Subject]()

    def see_failure(moment: Moment) -> None:
        pool = pool_in(moment.census, finding.pool) if moment.number == finding.step else None
        if moment.census and pool and (subject := subject_of(finding, pool)):
            subjects.append(subject)
            scene.depth = _depth_of(moment.census, subject)

    watched = scene.steps
    if finding.pool:
        execute(scenario, engine, observers=[see_failure])
    if subjects:
        history = _History(subjects[0], finding)
        execute(scenario, engine, observers=[history.see])
        scene.steps |= history.endings
        watched = scene.steps | {*history.handovers[-EARLIER_HANDOVERS:]}
        is_content = finding.kind == "content"
        watched |= {*range(finding.step - 12, finding.step)} if is_content else set()
        scene.watch = Watch(subjects[0], finding.server, follows_writes=is_content)
    elif (
        finding.kind == "content"
        and finding.server
        and (source := abandoned_source(engine, scenario, finding))
    ):
        scene.steps = watched = frozenset([source.step])
        scene.watch = Watch(source.subject, source.server, follows_writes=False)
    if not _record(scene, engine, scenario, result, scope, watched) and scene.watch:
        scene.watch = None  # To read this backend's census in mid-step disturbs it.
        _record(scene, engine, scenario, result, scope, watched)
    return scene


def _record(
    scene: Scene,
    engine: Engine,
    scenario: Scenario,
    result: Result,
    scope: Scope,
    watched: frozenset[int],
) -> bool:
    """Whether the run went as it had without us."""
    watch = scene.watch
    see = watch.see_act if watch else lambda *_: None
    tracer = Tracer(scope, scene.finding.step - TRACED_STEPS, watched, see)
    observers = [watch.see_step] if watch else []
    again = execute(scenario, engine, observers=observers, advance=tracer.advance)
    scene.acts = tracer.finish() if again.digest == result.digest else []
    return again.digest == result.digest


class _History:
    """The steps before the failure that bear on a subject."""

    def __init__(self, subject: Subject, finding: Finding) -> None:
        self.handovers: list[int] = []
        self._subject, self._finding = subject, finding
        self._reading = Reading(())
        self._ends: dict[str, int] = {}

    @property
    def endings(self) -> frozenset[int]:
        """A request that has ended should have let go by then, however late that is noticed."""
        parties = self._reading.parties
        return frozenset(self._ends[party] for party in parties if party in self._ends)

    def see(self, moment: Moment) -> None:
        for output in moment.step.outputs:
            if output.end:
                self._ends[holder_name("request", output.request)] = moment.number
        pool = pool_in(moment.census, self._subject.pool)
        if pool and moment.server == self._finding.server and moment.number < self._finding.step:
            reading, self._reading = self._reading, self._subject.read(pool)
            if reading != self._reading and self._subject.sort != "total":
                self.handovers.append(moment.number)


def _depth_of(census: Census, subject: Subject) -> int | None:
    pool = pool_in(census, subject.pool)
    contents, offset = pool and pool.contents, 0
    for node, count in contents.spans if contents else ():
        if contents and subject.slot_id in contents.ids[offset : offset + count]:
            depth = 0
            while node >= 0:
                depth, node = (
                    depth + len(census.prefixes[node].tokens),
                    census.prefixes[node].parent,
                )
            return depth
        offset += count
    return None
