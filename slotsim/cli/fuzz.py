"""`slotsim fuzz`."""

import typer

from slotsim.cli import options
from slotsim.cli.forms import Forms
from slotsim.reports.campaigns import campaign_cases, campaign_json, show_campaign
from slotsim.reports.html import campaign_page
from slotsim.reports.progress import search_progress
from slotsim.sim.gate.base import find_sides
from slotsim.sim.novelty.differential import Differential
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.project import read_project
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import DEFAULT_OUT, Plan, holding, parse_shard
from slotsim.sim.workers.start import start_sides, start_workers

_FORMS = Forms("fuzz", show_campaign, campaign_json, campaign_cases, campaign_page)


def command(
    backend: options.Backend = None,
    engine: options.Engine = None,
    base: options.Base = None,
    allow_known: options.AllowKnown = None,
    device: options.Device = None,
    fault: options.Fault = None,
    check: options.Check = None,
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
) -> None:
    """Search for a failing scenario, shrink it and save it.

    With --base, only what the base does not have counts, and the search aims at the change.
    With --out, the same command goes on from where it last stopped, and any other first replays
    the scenarios that were kept there.
    """
    flags = {"backend": backend, "engine": engine, "device": device, "fault": fault, "check": check}
    target = options.target_from(None, plugins=plugins, **flags)
    plan = Plan(
        seed=seed or 0,
        runs=runs,
        time_s=time_s,
        shard=parse_shard(shard),
        keep_going=keep_going,
        space=holding(options.settings_from(assignments)),
        out=out or DEFAULT_OUT,
        resume=out is not None,
    )
    options.check_outputs(junit, html, (out or DEFAULT_OUT) / "findings" / "any.toml")
    project = read_project(engine=engine).allowing(allow_known)
    sides = None if base is None else find_sides(base, target)
    with search_progress() as progress:
        if sides is None:
            with start_workers(target, worker_count, ray=ray) as workers:
                campaign = fuzz(workers, plan, progress, Oracle(target, project))
        else:
            with start_sides(sides, worker_count, ray=ray) as (change, old):
                oracle = Differential(sides, lambda: change, lambda: old, project, plan.space)
                campaign = fuzz(change, plan, progress, oracle)
    _FORMS.publish(campaign, as_json=as_json, junit=junit, html=html)
    raise typer.Exit(campaign.exit_code)
