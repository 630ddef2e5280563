"""`slotsim repro`."""

import typer

from slotsim.backend import registry
from slotsim.cli import options
from slotsim.cli.forms import Forms
from slotsim.cli.read import Boot, Log
from slotsim.reports.html import repro_page
from slotsim.reports.progress import search_progress
from slotsim.reports.repro import repro_cases, repro_json, show_repro
from slotsim.scenarios.logs import read_log
from slotsim.scenarios.reader import read_one
from slotsim.sim.repro.reproduce import reproduce
from slotsim.sim.search.plan import DEFAULT_OUT, Plan, parse_shard

_FORMS = Forms("repro", show_repro, repro_json, repro_cases, repro_page)


def command(
    log: Log,
    boot: Boot = None,
    backend: options.Backend = None,
    engine: options.Engine = None,
    device: options.Device = None,
    fault: options.Fault = None,
    plugins: options.Plugins = None,
    assignments: options.Settings = None,
    seed: options.Seed = None,
    runs: options.Runs = None,
    time_s: options.Time = None,
    worker_count: options.WorkerCount = None,
    keep_going: options.KeepGoing = False,
    out: options.Out = None,
    shard: options.Shard = None,
    ray: options.Ray = None,
    as_json: options.Json = False,
    junit: options.Junit = None,
    html: options.Html = None,
    pytest: options.Pytest = None,
) -> None:
    """Search for a small scenario with a log's symptom.

    With --engine it is one that fails on your SGLang. Without, it ranks the built-in engine's
    known faults as candidates, and --runs is for each of them.
    """
    flags = {"backend": backend, "engine": engine, "device": device, "fault": fault}
    target = options.target_from(None, plugins=plugins, **flags)
    settings, out = options.settings_from(assignments), out or DEFAULT_OUT
    plan = Plan(
        seed=seed or 0,
        runs=runs,
        time_s=time_s,
        shard=parse_shard(shard),
        keep_going=keep_going,
        out=out,
    )
    options.check_outputs(junit, html, out / "findings" / "any.toml", pytest=pytest, inputs=[log])
    reading = read_log(log, registry.dialects(), boot=boot)
    if reading.boot.faulty:
        options.note(f"searching for: {reading.boot.symptom.summary}")
    with search_progress() as progress:
        repro = reproduce(
            reading,
            target,
            plan,
            settings=settings,
            worker_count=worker_count,
            ray=ray,
            progress=progress,
        )
    _FORMS.publish(repro, as_json=as_json, junit=junit, html=html)
    if pytest and repro.reproductions:
        saved = [(read_one(one.path or ""), one.target) for one in repro.reproductions]
        options.save_regression(pytest, [(one.name, one.scenario, on) for one, on in saved])
    elif pytest:
        options.note(f"nothing was reproduced, so {pytest} is not written")
    raise typer.Exit(repro.campaign.exit_code)
