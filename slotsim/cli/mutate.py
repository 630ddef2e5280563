"""`slotsim mutate`."""

import math
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from slotsim.backend import registry, targets
from slotsim.backend.protocol import Target
from slotsim.backend.record import EngineRecord
from slotsim.cli import options
from slotsim.cli.forms import Forms
from slotsim.errors import SlotsimError, require_extra
from slotsim.files import decode, read_text
from slotsim.reports.html import mutation_page
from slotsim.reports.mutation import mutation_progress, report_cases, report_json, show_report
from slotsim.scenarios.reader import Source, read_all
from slotsim.scenarios.scenario import Replay
from slotsim.scenarios.writer import with_settings
from slotsim.sim.mutation import fix as fixes
from slotsim.sim.mutation.campaign import HUNT_SECONDS, Options, mutate
from slotsim.sim.mutation.modules import checkout_of
from slotsim.sim.mutation.suite import Suite
from slotsim.sim.project import read_project
from slotsim.sim.search.campaign import INTERRUPTED
from slotsim.sim.search.plan import DEFAULT_OUT, DEFAULT_SECONDS, Plan, holding, parse_shard

Scenarios = Annotated[
    list[str] | None,
    typer.Argument(metavar="[SCENARIO]...", help="Tests: a file, a folder, or a specimen's name."),
]
Diff = Annotated[
    str | None, options.option("--diff", "FILE", "The fix: a patch, applied or not. - is stdin.")
]
Base = Annotated[
    str | None,
    options.option("--base", "REF", "The fix: the checkout's changes since REF, committed or not."),
]
Functions = Annotated[
    list[str] | None,
    options.option("--target", "MODULE:QUALNAME", "The fix: a function or a class. Repeatable."),
]
Tests = Annotated[
    list[str] | None, options.option("--tests", "PYTEST_ARGS", "Tests: arguments for pytest.")
]
Time = Annotated[
    float | None,
    options.option("--time", "SECONDS", "Tests: fuzz each version this long.", min=0, max=10**8),
]
Runs = Annotated[
    int | None, options.option("--runs", "N", "Tests: fuzz each with N scenarios.", min=1)
]
Hunt = Annotated[
    float,
    options.option(
        "--hunt", "SECONDS", "Fuzz for each survivor's missing test. Default 3.", min=0, max=10**8
    ),
]


def command(
    scenarios: Scenarios = None,
    diff: Diff = None,
    base: Base = None,
    functions: Functions = None,
    tests: Tests = None,
    time_s: Time = None,
    runs: Runs = None,
    hunt_s: Hunt = HUNT_SECONDS,
    first_kill: Annotated[
        bool, typer.Option("--first-kill", help="Leave a mutant at the first test that kills it.")
    ] = False,
    backend: options.Backend = None,
    engine: options.Engine = None,
    device: options.Device = None,
    fault: options.Fault = None,
    check: options.Check = None,
    plugins: options.Plugins = None,
    assignments: options.Settings = None,
    seed: options.Seed = None,
    worker_count: options.WorkerCount = None,
    out: options.Out = None,
    shard: options.Shard = None,
    ray: options.Ray = None,
    as_json: options.Json = False,
    junit: options.Junit = None,
    html: options.Html = None,
) -> None:
    """Prove a fix: green with it, red without it, and red for each mutant of it.

    Exit 1 is a green revert, or a mutant that survived or was not reached. Exit 2 is a red control.
    """
    for flag, seconds in (("--time", time_s), ("--hunt", hunt_s)):
        if seconds is not None and not math.isfinite(seconds):
            raise SlotsimError(f"{flag} cannot be {seconds}. Give a number of seconds.")
    settings = options.settings_from(assignments)
    sources = [
        replace(source, scenario=with_settings(source.scenario, settings))
        for source in {source.name: source for source in read_all(scenarios or [])}.values()
    ]
    how = Options(
        worker_count=worker_count,
        ray=ray,
        shard=parse_shard(shard),
        hunt_seconds=hunt_s,
        out=out or DEFAULT_OUT,
    )
    inputs = [*(source.name for source in sources), *([diff] if diff else [])]
    options.check_outputs(junit, html, how.out / "missing-tests" / "any.toml", inputs=inputs)
    fix = _fix_from(diff, base, functions, targets.choose(backend=backend, engine=engine))
    flags = {"backend": backend, "engine": engine, "device": device, "fault": fault, "check": check}
    target = options.target_from(_replay_for(fix, sources), plugins=plugins, **flags)
    _check_fit(fix, target)
    for source in sources:
        if source.scenario.replay.check not in (None, target.check):
            options.note(f"{source.name} runs without its check: add --check sync to keep it.")
    if not (sources or tests or runs) and time_s is None:
        time_s = DEFAULT_SECONDS
        options.note(f"No test was named, so each version is fuzzed for {time_s:.0f} s.")
    plan = Plan(
        seed=seed or 0,
        runs=runs,
        time_s=time_s,
        space=holding(settings),
        out=None,
    )
    suite = Suite(
        target=target,
        sources=tuple(sources),
        pytest_arguments=_pytest_arguments(tests or ()),
        patch_tests=fix.tests,
        folder=str(Path.cwd()),
        plan=plan,
        project=read_project(engine=target.engine),
        first_kill=first_kill,
    )
    with mutation_progress() as progress:
        report = mutate(fix, suite, how, progress)
    forms = Forms("mutate", show_report, report_json, report_cases, mutation_page)
    forms.publish(report, as_json=as_json, junit=junit, html=html)
    raise typer.Exit(report.exit_code if report.complete else INTERRUPTED)


def _fix_from(
    diff: str | None, base: str | None, functions: Sequence[str] | None, target: Target
) -> fixes.Fix:
    if [diff, base, functions or None].count(None) != 2:
        raise SlotsimError(
            "name the fix in exactly one way: --diff FILE, --base REF or --target MODULE:QUALNAME."
        )
    if diff == "-":
        text = decode(sys.stdin.buffer.read(), "standard input")
        return fixes.from_diff(text, "standard input", target.engine)
    if diff is not None:
        return fixes.from_diff(read_text(Path(diff)), diff, target.engine)
    if base is not None:
        return fixes.from_base(base, checkout_of(target), target.engine)
    return fixes.from_targets(functions or (), target.engine)


def _replay_for(fix: fixes.Fix, sources: Sequence[Source]) -> Replay:
    """One engine serves every test, so the scenarios' `[replay]` counts only where they agree."""
    tables = {targets.as_test(source.scenario.replay) for source in sources}
    replay = replace(tables.pop(), device=None) if len(tables) == 1 else Replay()
    if changed := _engine_of(fix):
        return replace(replay, backend=changed.name)
    return replay if replay.backend in registry.BUILT_IN else replace(replay, backend=None)


def _check_fit(fix: fixes.Fix, target: Target) -> None:
    if target.device != "cpu":
        raise SlotsimError(
            "mutate forks a process for each mutant, which CUDA does not allow. Use --device cpu."
        )
    changed, tested = _engine_of(fix), registry.record_of(target)
    if changed and changed.name != tested.name and ":" not in tested.name:
        raise SlotsimError(
            f"the fix is to {changed.title}, which --backend {tested.name} does not run."
        )
    if _changes(fix, "slotsim.backend.builtin.") and tested.package:
        raise SlotsimError(f"the fix is to the built-in engine, which {tested.title} does not run.")


def _engine_of(fix: fixes.Fix) -> EngineRecord | None:
    return next((each for each in registry.records() if _changes(fix, f"{each.package}.")), None)


def _changes(fix: fixes.Fix, package: str) -> bool:
    return any(change.module.startswith(package) for change in fix.changes)


def _pytest_arguments(tests: Sequence[str]) -> tuple[str, ...]:
    words: list[str] = []
    for each in tests:
        require_extra("dev", "--tests", "pytest")
        try:
            split = (
                [each] if each and len(each) < 250 and Path(each).exists() else shlex.split(each)
            )
        except ValueError as error:
            raise SlotsimError(f"--tests {each}: {str(error).lower()}.") from None
        if not split:
            raise SlotsimError("--tests is empty. Name a test file or a folder.")
        words += split
    return tuple(words)
