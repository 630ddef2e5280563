"""A wrong token on one server may come from slots that the other let go while it sent them."""

from typing import NamedTuple

import numpy as np

from slotsim.backend.operations import Operation
from slotsim.backend.protocol import Engine
from slotsim.invariants.holds import Pool, holder_name
from slotsim.invariants.owners import times_in
from slotsim.invariants.violation import slots
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.blame.subjects import Reading, Subject, pool_in
from slotsim.sim.results import Finding, Moment
from slotsim.sim.runner import execute


class Abandoned(NamedTuple):
    subject: Subject
    server: str | None
    step: int


def abandoned_source(engine: Engine, scenario: Scenario, finding: Finding) -> Abandoned | None:
    """The first slot that the finding's request gave up while its write had yet to read it."""
    writes: list[tuple[Operation, list[Subject]]] = []
    found: list[Abandoned] = []

    def see_launch(operation: Operation) -> None:
        if operation.lane == "wire" and set(operation.requests) & set(finding.requests):
            writes.append((operation, _sources_of(operation)))

    def see_step(moment: Moment) -> None:
        for write, subjects in writes:
            for subject in subjects if not write.done and write.server == moment.server else ():
                pool = pool_in(moment.census, subject.pool)
                if pool and not subject.read(pool).parties:
                    found.append(Abandoned(subject, moment.server, moment.number))

    execute(scenario, engine, observers=[see_step], on_launch=see_launch)
    return next(iter(found), None)


def _sources_of(write: Operation) -> list[Subject]:
    """The last slot in each pool, since a prefix may rightly be another's."""
    subjects = []
    for access in (each for each in write.reads if len(each.ids)):
        space = write.lanes.races.space_of(access, write.server)
        slot_id = int(np.asarray(access.ids)[-1]) // space.unit
        subjects.append(_held_by(write.requests[0], space.pool, slot_id, space.unit))
    return subjects


def _held_by(request: str, pool_name: str, slot_id: int, unit: int) -> Subject:
    keeper = holder_name("request", request)

    def read(pool: Pool) -> Reading:
        holds = (each for each in pool.holds if holder_name(each.party, each.name) == keeper)
        return Reading((keeper,) * any(times_in(each.ids, slot_id) for each in holds))

    name = f"{slots(pool_name, (slot_id,))} (a pending write's source)"
    return Subject("slot", name, pool_name, read, slot_id, unit, keeper)
