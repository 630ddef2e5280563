"""Run one scenario on every published release."""

import functools
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace
from packaging.version import Version

from slotsim.backend.protocol import Target
from slotsim.errors import ScenarioError, SlotsimError
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.dispatch import run_with
from slotsim.sim.ran import Release
from slotsim.sim.workers.local import LocalWorkers

MOST_AT_ONCE = 4
"""Each release takes about 500 MB while it is imported."""


def oldest_first(releases: Sequence[str]) -> list[str]:
    """Each once and in order, since a report says "fixed in" of the later of two neighbours."""
    return sorted(dict.fromkeys(releases), key=Version)


def try_releases(scenario: Scenario, base: Target, releases: Sequence[str]) -> Iterator[Release]:
    """Every release is tried, since a bug can come and go more than once."""
    pool = ThreadPoolExecutor(min(MOST_AT_ONCE, os.cpu_count() or 1))
    try:
        each = [replace(base, engine=release) for release in releases]
        yield from pool.map(functools.partial(_try, scenario), each)
    finally:
        pool.shutdown(cancel_futures=True)


def _try(scenario: Scenario, target: Target) -> Release:
    try:
        with LocalWorkers(target) as workers:
            return Release(target, run_with(workers, scenario))
    except ScenarioError as error:
        return Release(target, why_not_run=str(error))
    except SlotsimError as error:
        return Release(target, why_not_run=str(error), is_error=True)
