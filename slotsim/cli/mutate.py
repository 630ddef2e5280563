"""`slotsim mutate`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from slotsim.backend import registry, targets
from slotsim.backend.protocol import Target
from slotsim.backend.record import EngineRecord
from slotsim.cli.shared import flags
from slotsim.cli.shared.engine_flags import EngineFlags
from slotsim.cli.shared.inputs import Assignments, piped, read_scenario, settings_from
from slotsim.cli.shared.outputs import Outputs
from slotsim.cli.shared.publish import Forms, publish
from slotsim.cli.shared.search_flags import SearchFlags
from slotsim.errors import SlotsimError, require_extra
from slotsim.files import STANDARD_INPUT, read_text
from slotsim.reports.console import note
from slotsim.reports.html import mutation_page
from slotsim.reports.mutation import mutation_progress, report_cases, report_json, show_report
from slotsim.scenarios.reader import Source, names_in
from slotsim.scenarios.scenario import Replay
from slotsim.sim.mutation import fix as fixes
from slotsim.sim.mutation.campaign import HUNT_SECONDS, Options, mutate
from slotsim.sim.mutation.modules import checkout_of
from slotsim.sim.mutation.suite import Suite
from slotsim.sim.project import read_project
from slotsim.sim.search.campaign import INTERRUPTED
from slotsim.sim.search.plan import DEFAULT_SECONDS, Plan, holding, parse_shard

Scenarios = Annotated[
    list[str] | None,
    typer.Argument(metavar="SCENARIO", help="Tests: a file, a folder, a specimen, or -."),
]
Diff = Annotated[
    str | None, flags.text_option("--diff", "FILE", "The fix: a patch, applied or not. - is stdin.")
]
Base = Annotated[
    str | None,
    flags.text_option(
        "--base", "REF", "The fix: the checkout's changes since REF, committed or not."
    ),
]
Functions = Annotated[
    list[str] | None,
    flags.text_option("--target", "MODULE:QUALNAME", "The fix: a function or a class. Repeatable."),
]
Tests = Annotated[
    list[str] | None, flags.option("--tests", "PYTEST_ARGS", "Tests: arguments for pytest.")
]
Time = Annotated[
    float | None, flags.seconds_option("--time", "Tests: fuzz each version this long.")
]
Runs = Annotated[
    int | None, flags.option("--runs", "N", "Tests: fuzz each with N scenarios.", min=1)
]
Hunt = Annotated[
    float, flags.seconds_option("--hunt", "Fuzz for each survivor's missing test. Default 3.")
]


@flags.command(without=("pytest",))
def command(
    scenarios: Scenarios = None,
    *,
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
    engine: EngineFlags,
    assignments: Assignments = None,
    search: SearchFlags,
    outputs: Outputs,
) -> None:
    """Prove a fix: green with it, red without it, and red for each mutant of it.

    Exit 1 is a green revert, or a mutant that survived or was not reached. Exit 2 is a red control.
    """
    settings = settings_from(assignments)
    names = dict.fromkeys(name for typed in scenarios or () for name in names_in(typed))
    sources = [read_scenario(name, settings) for name in names]
    how = Options(
        worker_count=search.worker_count,
        ray=search.ray,
        shard=parse_shard(search.shard),
        hunt_seconds=hunt_s,
        out=search.folder,
    )
    inputs = [*(source.name for source in sources), *([diff] if diff else [])]
    outputs.check(inputs=inputs, folder=how.out / "missing-tests")
    backend, version = engine.choice.backend, engine.choice.engine
    # The fix will say whose a bare release is, but has to be read against that release first.
    chosen = targets.choose(Replay(backend=engine.named), backend=backend, engine=version)
    fix = _fix_from(diff, base, functions, chosen)
    target = engine.target(_replay_for(fix, sources))
    _check_fit(fix, target)
    for source in sources:
        if source.scenario.replay.check not in (None, target.check):
            note(f"{source.name} runs without its check: add --check sync to keep it.")
    if not (sources or tests or runs) and time_s is None:
        time_s = DEFAULT_SECONDS
        note(f"No test was named, so each version is fuzzed for {time_s:.0f} s.")
    plan = Plan(
        seed=search.seed,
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
    publish(forms, report, outputs, report.exit_code if report.complete else INTERRUPTED)


def _fix_from(
    diff: str | None, base: str | None, functions: Sequence[str] | None, target: Target
) -> fixes.Fix:
    if [diff, base, functions or None].count(None) != 2:
        raise SlotsimError(
            "name the fix in exactly one way: --diff FILE, --base REF or --target MODULE:QUALNAME."
        )
    if diff is not None:
        # A patch may also touch files that are in other encodings, and no part of the fix.
        is_piped = diff == "-"
        text = piped("a patch", "replace") if is_piped else read_text(Path(diff), errors="replace")
        name = STANDARD_INPUT if is_piped else diff
        return fixes.from_diff(text, name, target.engine, backend=target.backend)
    if base is not None:
        return fixes.from_base(base, checkout_of(target), target.engine, backend=target.backend)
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
