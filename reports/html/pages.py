"""One page for each command."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from slotsim.invariants.situations import SITUATIONS
from slotsim.reports import gate, mutation
from slotsim.reports.bisect import summary_of
from slotsim.reports.campaigns import facts_of, info_of, met_only_listed, warnings_of, why_empty
from slotsim.reports.findings import describe_engine
from slotsim.reports.html.render import render
from slotsim.reports.html.sections import (
    Section,
    discovery_section,
    reproduction_section,
    run_section,
)
from slotsim.reports.repro import repro_json
from slotsim.reports.runs import compared, tally
from slotsim.scenarios.logs.reading import Reading
from slotsim.sim.mutation.records import Report
from slotsim.sim.ran import NotRun, Ran, Release, Specimen
from slotsim.sim.repro.records import Repro, Reproduction
from slotsim.sim.search.campaign import Campaign, Discovery
from slotsim.sim.timeline.records import Recorded

Rows = Sequence[tuple[str, str]]
"""What `--like` made of its file: labels, each with its words."""


def runs_page(
    command: str, recorded: Sequence[Recorded[Ran]], not_run: Sequence[NotRun] = (), like: Rows = ()
) -> str:
    runs, sections = [each.run for each in recorded], list(map(run_section, recorded))
    tested = [section.tested for section in sections]
    comparison, ran = compared(runs)
    notes = [line for each in runs for line in gate.listing_warnings(each.listing)]
    if comparison is not None:
        tested += [gate.sides_text(comparison), gate.reach_text(comparison, ran)]
        notes += gate.comparison_warnings(comparison, ran)
    doubts = gate.caveats(comparison, ran)
    values = {"caveats": doubts, "notes": notes, "not_run": not_run, "tally": tally(runs, not_run)}
    return _with_timelines("runs", command, tested, sections, like=like, **values)


def campaign_page(
    campaign: Campaign, recorded: Sequence[Recorded[Discovery]], like: Rows = ()
) -> str:
    sections = [discovery_section(each, campaign.target) for each in recorded]
    notes = [*[why_empty(campaign)] * campaign.is_empty, *warnings_of(campaign)]
    notes += [gate.ONLY_LISTED] * met_only_listed(campaign)
    doubts = gate.caveats(campaign.comparison, campaign.ran, campaign.newly_refused)
    return _search_page("fuzz", campaign, sections, caveats=doubts, notes=notes, like=like)


def repro_page(repro: Repro, recorded: Sequence[Recorded[Reproduction]]) -> str:
    sections = [reproduction_section(each, repro) for each in recorded]
    campaign = repro.campaign
    return _search_page("repro", campaign, sections, repro=repro, document=repro_json(repro))


def mutation_page(report: Report) -> str:
    tested, tally = [mutation.tested(report)], mutation.headline(report)
    tests = mutation.report_json(report)["tests"]
    return render("mutate", "mutate", tested, report=report, tally=tally, tests=tests)


def specimens_page(specimens: Sequence[Specimen]) -> str:
    tested = [
        describe_engine(run.result.info, replace(run.target, fault=None))
        for specimen in specimens
        for run in specimen.runs
    ]
    return render("specimens", "specimens", tested, specimens=specimens)


def bisect_page(name: str, releases: Sequence[Release]) -> str:
    tested = [describe_engine(one.result.info, one.target) for one in releases if one.result]
    return render(
        "bisect", "bisect", tested, name=name, releases=releases, summary=summary_of(releases)
    )


def reading_page(reading: Reading) -> str:
    return render("read", "read", ["No engine was run: this is what the log says."], log=reading)


def _search_page(
    command: str, campaign: Campaign, sections: Sequence[Section], **values: Any
) -> str:
    tested = [describe_engine(info_of(campaign), campaign.target), *facts_of(campaign)]
    values |= {"campaign": campaign, "meanings": SITUATIONS}
    return _with_timelines(command, command, tested, sections, **values)


def _with_timelines(
    template: str, command: str, tested: Sequence[str], sections: Sequence[Section], **values: Any
) -> str:
    scripted = any(section.recorded.timeline for section in sections)
    return render(template, command, tested, scripted=scripted, sections=sections, **values)
