"""`slotsim shrink`."""

from pathlib import Path
from typing import Annotated

import typer

from slotsim.cli import options
from slotsim.reports.campaigns import discoveries_json, show_discovery
from slotsim.reports.console import console, count, text
from slotsim.reports.findings import describe_engine
from slotsim.reports.html import runs_page
from slotsim.reports.junit import junit_text
from slotsim.reports.runs import Ran, runs_cases, runs_json, show_run
from slotsim.scenarios.reader import Source, located, read_one
from slotsim.scenarios.writer import with_settings
from slotsim.sim.dispatch import run_with
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.project import read_project
from slotsim.sim.search import store
from slotsim.sim.search.campaign import Discovery
from slotsim.sim.search.plan import DEFAULT_OUT, holding
from slotsim.sim.search.shrink import shrink
from slotsim.sim.workers.start import start_workers


def command(
    scenario: Annotated[str, typer.Argument(metavar="SCENARIO", help="A file or a specimen.")],
    backend: options.Backend = None,
    engine: options.Engine = None,
    device: options.Device = None,
    fault: options.Fault = None,
    check: options.Check = None,
    plugins: options.Plugins = None,
    assignments: options.Settings = None,
    worker_count: options.WorkerCount = None,
    out: options.Out = None,
    as_json: options.Json = False,
    junit: options.Junit = None,
    html: options.Html = None,
    pytest: options.Pytest = None,
) -> None:
    """Make a failing scenario as small as it can be. The file itself is left as it is."""
    source, settings = options.safe(read_one(scenario)), options.settings_from(assignments)
    start, out = with_settings(source.scenario, settings), out or DEFAULT_OUT
    flags = {"backend": backend, "engine": engine, "device": device, "fault": fault, "check": check}
    target = options.target_from(start.replay, plugins=plugins, **flags)
    options.check_outputs(
        junit, html, out / "findings" / "any.toml", pytest=pytest, inputs=[scenario]
    )
    oracle = Oracle(target, read_project(engine=engine))
    with start_workers(target, worker_count) as workers:
        with located(source.name, source.text):
            ran = Ran(Source(source.name, start), target, run_with(workers, start, oracle.faults))
        found, tries = None, 0
        if ran.result.findings:
            options.note(f"shrinking {count(len(start.events), 'event')}")
            found = Discovery(finding=ran.result.findings[0], scenario=start, result=ran.result)
            try:
                tries = shrink(
                    workers, found, holding(settings), oracle.keeps, faults=oracle.faults
                )
            except KeyboardInterrupt:
                options.note("interrupted: keeping the smallest so far")
            if Path(scenario).resolve().parent == (out / "findings").resolve():
                # A scenario that is as small as it can be would get its own file's short id.
                found.path = f"{Path(scenario).stem}-shrunk.toml"
            saved = store.save_discovery(found, target, out)
            ran = Ran(Source(found.path or "", saved), target, found.result)
    if as_json:
        findings = discoveries_json([found] if found else [], target)
        search = {"findings": findings, "runs": tries + 1, "reached": ran.result.reached}
        options.print_json(runs_json([ran]) | search)
    elif found:
        console().print(text(describe_engine(ran.result.info, target), "dim"))
        console().print(show_discovery(found, target))
    else:
        console().print(show_run(ran), text("It passes, so there is nothing to shrink."))
    if junit:
        options.save(junit, junit_text("shrink", runs_cases([ran])))
    if pytest:
        options.save_regression(pytest, [(source.name, ran.source.scenario, target)])
    if html:
        options.save(html, runs_page("shrink", [ran]))
    raise typer.Exit(1 if found else 0)
