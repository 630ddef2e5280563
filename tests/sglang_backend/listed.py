"""Runs that name the listed faults. A worker imports them from here, as it cannot from a test."""

from editing import planted
from msgspec.structs import replace
from sglang_backend.planted import NEWEST

from slotsim.sim.blame import examine
from slotsim.sim.novelty.known import published_faults
from slotsim.sim.novelty.witnesses import survey, with_names

FAULTS = published_faults(NEWEST)


def faults_of(release):
    return [fault for fault in FAULTS if release in fault.entry.releases]


def run_with_edits(changes, case, engine):
    """The states are taken first, so that a look-alike meets every cure and not only its needs."""
    survey(faults_of(NEWEST.engine), engine)
    with planted(changes):
        return with_names(examine(engine, case), case, FAULTS, engine)


def run_as_release(release, case, engine):
    result = examine(engine, case)
    result = replace(result, info=replace(result.info, version=release))
    return with_names(result, case, FAULTS, engine)
