"""`slotsim shrink`: run a given scenario, shrink it if it fails, and save what is left."""

import contextlib
import math
import os
import time
from collections.abc import Callable
from pathlib import Path

from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.reader import Source, located
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.dispatch import run_with
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.ran import Ran, Shrunk
from slotsim.sim.results import Finding, Result
from slotsim.sim.search import store
from slotsim.sim.search.campaign import Discovery
from slotsim.sim.search.grouping import blame
from slotsim.sim.search.shrink import shrink
from slotsim.sim.workers.protocol import Workers


class _Spent(Exception):
    """The budget is used up."""


def shrink_file(
    workers: Workers,
    source: Source,
    space: Space,
    oracle: Oracle,
    *,
    out: Path,
    runs: int | None,
    time_s: float | None,
    on_failing: Callable[[], None],
) -> Shrunk:
    """When the budget ends, or after Ctrl-C, it keeps the smallest so far."""
    with located(source.name, source.text):
        result = run_with(workers, source.scenario, oracle.faults)
    if not result.findings:
        return Shrunk(source.name, Ran(source, workers.target, result))
    on_failing()
    found = Discovery(finding=result.findings[0], scenario=source.scenario, result=result)
    deadline, tries = time.monotonic() + (math.inf if time_s is None else time_s), 0

    def keeps(discovery: Discovery, candidate: Scenario, result: Result) -> Finding | None:
        nonlocal tries
        if tries + 1 == runs or time.monotonic() >= deadline:
            raise _Spent
        tries += 1
        return oracle.keeps(discovery, candidate, result)

    with contextlib.suppress(_Spent, KeyboardInterrupt):
        shrink(workers, found, space, keeps, faults=oracle.faults)
    with contextlib.suppress(KeyboardInterrupt):
        blame(found, workers)
    if Path(os.path.realpath(source.name)).parent == (out / "findings").resolve():
        # A scenario that is as small as it can be would get its own file's short id.
        found.path = f"{Path(source.name).stem}-shrunk.toml"
    saved = store.save_discovery(found, workers.target, out)
    ran = Ran(Source(found.path or source.name, saved), workers.target, found.result)
    return Shrunk(source.name, ran, found, tries)
