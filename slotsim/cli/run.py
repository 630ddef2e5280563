"""`slotsim run`."""

from typing import Annotated

import typer

from slotsim.cli import options
from slotsim.reports.console import console
from slotsim.reports.html import runs_page
from slotsim.reports.junit import junit_text
from slotsim.reports.runs import Ran, runs_cases, runs_json, show_run, show_totals
from slotsim.scenarios.reader import Source, located, read_all
from slotsim.scenarios.writer import with_settings
from slotsim.sim.novelty.listing import Listing
from slotsim.sim.novelty.single import Runs
from slotsim.sim.project import read_project
from slotsim.sim.workers.kept import workers_for


def command(
    scenarios: Annotated[
        list[str],
        typer.Argument(metavar="SCENARIO...", help="A file, a folder, or a specimen's name."),
    ],
    backend: options.Backend = None,
    engine: options.Engine = None,
    base: options.Base = None,
    allow_known: options.AllowKnown = None,
    device: options.Device = None,
    fault: options.Fault = None,
    check: options.Check = None,
    plugins: options.Plugins = None,
    assignments: options.Settings = None,
    trace: Annotated[bool, typer.Option("--trace", help="List every step.")] = False,
    as_json: options.Json = False,
    junit: options.Junit = None,
    html: options.Html = None,
    pytest: options.Pytest = None,
) -> None:
    """Replay scenarios, checking every step."""
    settings = options.settings_from(assignments)
    sources = read_all(scenarios)
    flags = {"backend": backend, "engine": engine, "device": device, "fault": fault, "check": check}
    each = [options.target_from(one.scenario.replay, plugins=plugins, **flags) for one in sources]
    options.check_outputs(junit, html, pytest=pytest, inputs=[source.name for source in sources])
    project = read_project(engine=engine).allowing(allow_known)
    # This command is how one looks at a finding, so the project's own list excuses only syncs.
    on = {one: Runs(one, project, base, held=settings, own=False) for one in dict.fromkeys(each)}
    runs: list[Ran] = []
    for source, target in zip(sources, each, strict=True):
        source = Source(source.name, with_settings(source.scenario, settings), source.text)
        here = on[target]
        with located(source.name, source.text):
            ruled = here.run(source.scenario, trace=trace)
        listing = Listing()
        if all(ran.target != target for ran in runs):
            listing = here.lists.listing(workers_for(here.target), ruled.result.info)
        typed = tuple(assignments or ())
        runs.append(
            Ran(source, target, ruled.result, typed, ruled.known, here.oracle.comparison, listing)
        )
        if not as_json:
            console().print(show_run(runs[-1], alone=len(sources) == 1))
    if as_json:
        options.print_json(runs_json(runs))
    elif len(runs) > 1:
        console().print(show_totals(runs))
    if junit:
        options.save(junit, junit_text("run", runs_cases(runs)))
    if pytest:
        named = [(ran.source.name, ran.source.scenario, ran.target) for ran in runs]
        options.save_regression(pytest, named)
    if html:
        options.save(html, runs_page("run", runs))
    raise typer.Exit(1 if any(ran.result.findings for ran in runs) else 0)
