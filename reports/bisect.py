"""The report of `slotsim bisect`."""

import itertools
from collections.abc import Sequence
from typing import Any

from rich.console import Group
from rich.text import Text

from slotsim.reports.console import plain_text, table, text, verdict
from slotsim.reports.documents import engine_json, finding_json
from slotsim.reports.findings import describe_engine, show_finding
from slotsim.reports.junit import Case
from slotsim.reports.regression import Regression
from slotsim.reports.specimens import brief
from slotsim.scenarios.reader import Source
from slotsim.sim.ran import Release


def changes(releases: Sequence[Release]) -> list[str]:
    ran = [release for release in releases if release.result]
    return [
        f"{'fixed' if after.outcome == 'pass' else 'broken'} in {after.name} "
        f"({before.name} {'passes' if before.outcome == 'pass' else 'fails'})"
        for before, after in itertools.pairwise(ran)
        if before.outcome != after.outcome
    ]


def summary_of(releases: Sequence[Release]) -> list[str]:
    which = "was run" if any(release.is_error for release in releases) else "can run it"
    fails = any(release.outcome == "fail" for release in releases)
    return changes(releases) or [f"every release that {which} {'fails' if fails else 'passes'}"]


def show_bisect(releases: Sequence[Release]) -> Group:
    rows = table("release", "result", "finding", "site")
    for release in releases:
        name, result = text(release.name), release.result
        if result is None:
            rows.add_row(name, text(release.outcome, "yellow"), text(release.why_not_run))
        elif result.findings:
            rows.add_row(
                name, verdict(False), brief(result.findings), text(result.findings[0].site)
            )
        else:
            rows.add_row(name, verdict(True))
    results = [release.result for release in releases if release.result]
    info = results[-1].info
    core = f", tree core {info.tree_core}" * info.has_tree
    tested = f"backend {info.backend}{core}, device {info.device}"
    summary = [text(line, "bold") for line in summary_of(releases)]
    return Group(rows, Text(), text(tested, "dim"), *summary)


def bisect_json(releases: Sequence[Release]) -> dict[str, Any]:
    return {
        "releases": {release.name: release.outcome for release in releases},
        "changes": changes(releases),
        "details": {release.name: _details(release) for release in releases},
    }


def bisect_cases(releases: Sequence[Release]) -> list[Case]:
    return [
        Case(
            release.name,
            release.result.seconds,
            plain_text(Group(*map(show_finding, release.result.findings))) or None,
            tested=describe_engine(release.result.info, release.target),
        )
        if release.result
        else Case(release.name, error=release.why_not_run)
        if release.is_error
        else Case(release.name, skipped=release.why_not_run)
        for release in releases
    ]


def bisect_regressions(source: Source, releases: Sequence[Release]) -> list[Regression]:
    """On the newest release that fails."""
    failing = [release for release in releases if release.outcome == "fail"]
    return [Regression(source.name, source.scenario, release.target) for release in failing[-1:]]


def _details(release: Release) -> dict[str, Any]:
    if release.result is None:
        return {"reason": release.why_not_run}
    findings = [finding_json(finding) for finding in release.result.findings]
    return engine_json(release.result.info, release.target) | {"findings": findings}
