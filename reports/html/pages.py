"""One page for each command. Those that show a run replay it to record its timeline."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from slotsim.invariants.situations import SITUATIONS
from slotsim.reports import gate, mutation
from slotsim.reports.bisect import changes
from slotsim.reports.campaigns import facts_of, info_of, met_only_listed, warnings_of, why_empty
from slotsim.reports.findings import describe_engine
from slotsim.reports.html.exhibits import (
    Exhibit,
    add_timelines,
    discovery_exhibit,
    reproduction_exhibit,
    run_exhibit,
)
from slotsim.reports.html.render import render
from slotsim.reports.repro import repro_json
from slotsim.reports.runs import Ran, compared
from slotsim.scenarios.logs.reading import Reading
from slotsim.sim.bisect import Release
from slotsim.sim.mutation.records import Report
from slotsim.sim.repro.records import Repro
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.specimens import Specimen


def runs_page(command: str, runs: Sequence[Ran]) -> str:
    failing_first = sorted(runs, key=lambda ran: not ran.result.findings)
    exhibits = [run_exhibit(ran) for ran in failing_first]
    tested = [exhibit.tested for exhibit in exhibits]
    comparison, ran = compared(runs)
    notes = [line for each in runs for line in gate.listing_warnings(each.listing)]
    if comparison is not None:
        tested += [gate.sides_text(comparison), gate.reach_text(comparison, ran)]
        notes += gate.comparison_warnings(comparison, ran)
    doubts = gate.caveats(comparison, ran)
    return _with_timelines("runs", command, tested, exhibits, caveats=doubts, notes=notes)


def campaign_page(campaign: Campaign) -> str:
    shown = (*campaign.new, *campaign.having("known"))
    exhibits = [discovery_exhibit(each, campaign.target) for each in shown]
    notes = [*[why_empty(campaign)] * campaign.is_empty, *warnings_of(campaign)]
    notes += [gate.ONLY_LISTED] * met_only_listed(campaign)
    doubts = gate.caveats(campaign.comparison, campaign.ran, campaign.newly_refused)
    return _search_page("fuzz", campaign, exhibits, caveats=doubts, notes=notes)


def repro_page(repro: Repro) -> str:
    exhibits = [reproduction_exhibit(found, repro) for found in repro.reproductions]
    campaign = repro.campaign
    return _search_page("repro", campaign, exhibits, repro=repro, document=repro_json(repro))


def mutation_page(report: Report) -> str:
    tested, tally = [mutation.tested(report)], mutation.headline(report)
    tests = mutation.report_json(report)["tests"]
    return render("mutate", "mutate", tested, report=report, tally=tally, tests=tests)


def specimens_page(specimens: Sequence[Specimen]) -> str:
    tested = [
        describe_engine(trial.result.info, replace(trial.target, fault=None))
        for specimen in specimens
        for trial in specimen.trials
    ]
    return render("specimens", "specimens", tested, specimens=specimens)


def bisect_page(name: str, releases: Sequence[Release]) -> str:
    tested = [describe_engine(one.result.info, one.target) for one in releases if one.result]
    return render(
        "bisect", "bisect", tested, name=name, releases=releases, changes=changes(releases)
    )


def reading_page(reading: Reading) -> str:
    return render("read", "read", ["No engine was run: this is what the log says."], log=reading)


def _search_page(
    command: str, campaign: Campaign, exhibits: Sequence[Exhibit], **values: Any
) -> str:
    tested = [describe_engine(info_of(campaign), campaign.target), *facts_of(campaign)]
    values |= {"campaign": campaign, "meanings": SITUATIONS}
    return _with_timelines(command, command, tested, exhibits, **values)


def _with_timelines(
    template: str, command: str, tested: Sequence[str], exhibits: Sequence[Exhibit], **values: Any
) -> str:
    add_timelines(exhibits)
    scripted = any(exhibit.timeline for exhibit in exhibits)
    return render(template, command, tested, scripted=scripted, exhibits=exhibits, **values)
