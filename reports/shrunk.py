"""The report of `slotsim shrink`."""

from typing import Any

from rich.console import Group

from slotsim.reports.campaigns import discoveries_json, show_discovery
from slotsim.reports.console import text
from slotsim.reports.findings import describe_engine
from slotsim.reports.junit import Case
from slotsim.reports.regression import Regression
from slotsim.reports.runs import run_case, run_json, show_run
from slotsim.sim.ran import Shrunk


def show_shrunk(shrunk: Shrunk) -> Group:
    ran = shrunk.ran
    if shrunk.discovery is None:
        return Group(show_run(ran), text("It passes, so there is nothing to shrink."))
    tested = text(describe_engine(ran.result.info, ran.target), "dim")
    return Group(tested, show_discovery(shrunk.discovery, ran.target))


def shrunk_json(shrunk: Shrunk) -> dict[str, Any]:
    ran, found = shrunk.ran, shrunk.discovery
    return run_json(ran) | {
        "findings": discoveries_json([found] if found else [], ran.target),
        "runs": shrunk.tries + 1,
        "reached": ran.result.reached,
    }


def shrunk_cases(shrunk: Shrunk) -> list[Case]:
    return [run_case(shrunk.ran)]


def shrunk_regressions(shrunk: Shrunk) -> list[Regression]:
    return [Regression(shrunk.name, shrunk.ran.source.scenario, shrunk.ran.target)]
