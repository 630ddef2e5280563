"""`slotsim run`."""

from typing import Annotated

import typer
from msgspec.structs import replace

from slotsim.cli import options
from slotsim.reports.console import console
from slotsim.reports.html import runs_page
from slotsim.reports.junit import junit_text
from slotsim.reports.runs import Ran, runs_cases, runs_json, show_run, show_totals
from slotsim.scenarios.reader import Source, located, read_all
from slotsim.scenarios.writer import parse_settings, with_settings
from slotsim.sim.project import read_project
from slotsim.sim.results import Finding, Result
from slotsim.sim.session import run_on


def command(
    scenarios: Annotated[
        list[str],
        typer.Argument(metavar="SCENARIO...", help="A file, a folder, or a specimen's name."),
    ],
    backend: options.Backend = None,
    engine: options.Engine = None,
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
    settings = parse_settings(assignments or ())
    sources = read_all(scenarios)
    flags = {"backend": backend, "engine": engine, "device": device, "fault": fault, "check": check}
    each = [options.target_from(one.scenario.replay, plugins=plugins, **flags) for one in sources]
    options.check_outputs(junit, html, pytest=pytest, inputs=[source.name for source in sources])
    runs = []
    for source, target in zip(sources, each, strict=True):
        source = Source(source.name, with_settings(source.scenario, settings), source.text)
        with located(source.name, source.text):
            result = run_on(target, source.scenario, trace=trace)
        result, allowed = _without_known_syncs(result)
        runs.append(Ran(source, target, result, tuple(assignments or ()), allowed))
        if not as_json:
            console().print(show_run(runs[-1]))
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


def _without_known_syncs(result: Result) -> tuple[Result, tuple[Finding, ...]]:
    """Any other known finding cuts its run short, so that run has not passed."""
    project = read_project()
    allowed = tuple(one for one in result.findings if one.kind == "sync" and project.knows(one))
    rest = tuple(one for one in result.findings if one not in allowed)
    return replace(result, findings=rest), allowed
