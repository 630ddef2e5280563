"""Shrink a failing scenario, also in the worker in which a fault is planted."""

from sglang_backend.planted import FAULTS, NEWEST, edited

from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.runner import execute
from slotsim.sim.search.campaign import Discovery
from slotsim.sim.search.plan import holding
from slotsim.sim.search.shrink import shrink
from slotsim.sim.workers.inline import InlineWorkers


def shrunk(workers, case, result):
    found = Discovery(finding=result.findings[0], scenario=case, result=result)
    shrink(workers, found, holding({}), Oracle().keeps)
    return found


def shrunk_without_unlock(case, engine):
    """The finding as it first was, and the discovery."""
    with edited(*FAULTS["no-unlock"]):
        result = execute(case, engine)
        return result.findings[0], shrunk(InlineWorkers(NEWEST, engine), case, result)
