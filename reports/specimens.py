"""The report of `slotsim specimens`."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from rich.console import Group, RenderableType
from rich.text import Text

from slotsim.reports.console import count, table, text
from slotsim.reports.documents import engine_json, finding_json
from slotsim.reports.findings import describe_engine, show_finding
from slotsim.reports.junit import Case
from slotsim.sim.ran import Specimen, SpecimenRun
from slotsim.sim.results import Finding


def show_specimens(specimens: Sequence[Specimen]) -> Group:
    runs = [run for specimen in specimens for run in specimen.runs]
    paired = any(len(specimen.runs) > 1 for specimen in specimens)
    columns = ("with its fault", "without", "digests") if paired else ("result", "expected")
    rows = table("specimen", *columns, "")
    notes: list[RenderableType] = []
    for specimen in specimens:
        name = text(specimen.source.name)
        if specimen.skipped:
            rows.add_row(name, *(Text() for _ in columns), text("skipped", "yellow"))
            notes.append(text(f"skipped {specimen.source.name}: {specimen.skipped}", "yellow"))
            continue
        mark = text("UNEXPECTED", "bold red") if specimen.problems else text("ok", "green")
        rows.add_row(name, *_cells(specimen.runs), mark)
        notes += [text(f"{specimen.source.name}: {each}", "red") for each in specimen.problems]
        if specimen.problems:
            notes += [show_finding(finding) for finding in _findings(specimen)]
    tested = dict.fromkeys(_tested(run) for run in runs)
    unexpected = sum(bool(specimen.problems) for specimen in specimens)
    tried = count(sum(not specimen.skipped for specimen in specimens), "specimen")
    total = f"{tried} replayed, {unexpected} unexpected. See one with: slotsim run NAME"
    return Group(rows, Text(), *notes, *(text(line, "dim") for line in tested), text(total, "bold"))


def specimens_json(specimens: Sequence[Specimen]) -> dict[str, Any]:
    return {
        "verdict": "fail" if any(specimen.problems for specimen in specimens) else "pass",
        "specimens": [
            {
                "name": specimen.source.name,
                "ok": not specimen.problems,
                "findings": [finding_json(finding) for finding in _findings(specimen)],
                "problems": specimen.problems,
                "skipped": specimen.skipped,
                "runs": [
                    engine_json(run.result.info, run.target)
                    | {"verdict": run.result.verdict, "digest": run.result.digest}
                    for run in specimen.runs
                ],
            }
            for specimen in specimens
        ],
    }


def specimens_cases(specimens: Sequence[Specimen]) -> list[Case]:
    return [
        Case(
            specimen.source.name,
            sum(run.result.seconds for run in specimen.runs),
            "\n".join(specimen.problems) or None,
            specimen.skipped,
            "; ".join(dict.fromkeys(map(_tested, specimen.runs))),
        )
        for specimen in specimens
    ]


def brief(findings: Sequence[Finding]) -> Text:
    """A run's result in a few words, for a cell."""
    if not findings:
        return text("green", "green")
    kinds = " + ".join(dict.fromkeys(finding.kind for finding in findings))
    pool = f", {findings[0].pool}" if findings[0].pool else ""
    station = f" at {findings[0].station}" if findings[0].station else ""
    return text(f"red: {kinds}{pool}{station}", "red")


def _tested(run: SpecimenRun) -> str:
    return describe_engine(run.result.info, replace(run.target, fault=None, check=None))


def _findings(specimen: Specimen) -> tuple[Finding, ...]:
    """The findings on the last backend, with any where there should be none first."""
    red = [run for run in specimen.runs if run.result.findings]
    unexpected = [run for run in red if not run.should_fail]
    return (unexpected or red)[-1].result.findings if red else ()


def _cells(runs: Sequence[SpecimenRun]) -> list[Text]:
    if len(runs) == 1:
        return [brief(runs[0].result.findings), text("red" if runs[0].should_fail else "green")]
    digests = [run.result.digest for run in runs]
    agreement = "-" if len(runs) == 2 else "equal" if digests[:2] == digests[2:] else "DIFFER"
    return [brief(runs[-2].result.findings), brief(runs[-1].result.findings), text(agreement)]
