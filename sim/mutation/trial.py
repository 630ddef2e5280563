"""A worker's job: put one version of the code in force in a child, and run the tests on it."""

import contextlib
import functools
import importlib
import importlib.metadata
import inspect
import os
import sys
from collections.abc import Sequence

from msgspec import Struct

from slotsim.backend import registry
from slotsim.backend.edits import live_functions
from slotsim.backend.protocol import Engine, Info
from slotsim.errors import SlotsimError, internal_error
from slotsim.scenarios.reader import Source, located
from slotsim.sim.blame import examine
from slotsim.sim.limits import time_limit_s
from slotsim.sim.mutation import hunt, swap
from slotsim.sim.mutation.records import Swap
from slotsim.sim.mutation.suite import FUZZ, Suite
from slotsim.sim.mutation.watch import Reporter, Watched, watch
from slotsim.sim.novelty.likeness import has_failure
from slotsim.sim.novelty.witnesses import with_names
from slotsim.sim.results import Result, leading

_LIBRARIES = ("torch", "numpy", "pytest", "_pytest", "hypothesis", "slotsim")


class Version(Struct, frozen=True, kw_only=True):
    swaps: tuple[Swap, ...] = ()
    is_control: bool = False
    likely: frozenset[str] | None = None
    """The tests that are known to reach it. The others run only if these pass."""
    imported: tuple[str, ...] = ()
    """Modules that the host takes from text. Such a change has run once its module is imported."""
    late_imports: tuple[str, ...] = ()
    """What the control had to import as it ran, which every other child is better born with."""


class Facts(Struct, kw_only=True):
    """What a child that lived to the end has to tell."""

    needs_import: bool = False
    info: Info | None = None
    fuzz_runs: int = 0
    late_imports: tuple[str, ...] = ()
    imported: bool = False
    results: dict[str, Result] = {}
    """The runs that had a finding, by scenario."""


def try_version(suite: Suite, version: Version, engine: Engine) -> Watched:
    prepare(suite, version)
    return watch(functools.partial(_run_tests, suite, version, engine))


def hunt_version(suite: Suite, version: Version, seconds: float, engine: Engine) -> Watched:
    prepare(suite, version)
    sources = [each for each in suite.sources if each.name in (version.likely or ())]
    return watch(
        functools.partial(hunt.missing_test, suite, version.swaps, sources, seconds, engine)
    )


def prepare(suite: Suite, version: Version) -> None:
    """Do in the worker, once, what every child would otherwise do again."""
    with contextlib.suppress(OSError):  # A cluster's node may not have the folder.
        os.chdir(suite.folder)
    for module in dict.fromkeys(each.module for each in version.swaps):
        try:
            live_functions(module)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise SlotsimError(f"cannot import {module} to mutate it: {cause}") from None
    for module in version.late_imports:
        if module not in sys.modules:
            with contextlib.suppress(Exception):
                importlib.import_module(module)
    inspect.getmodule(prepare.__code__)  # The first look-up of any source resolves every module.


def _run_tests(suite: Suite, version: Version, engine: Engine, reporter: Reporter) -> Facts:
    facts, loaded = Facts(), set(sys.modules)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(swap.in_force(version.swaps))
        except swap.NeedsImport:
            return Facts(needs_import=True)
        likely = version.likely
        for source in sorted(suite.sources, key=lambda each: each.name not in (likely or ())):
            fills_matrix = not suite.first_kill and (likely is None or source.name in likely)
            if fills_matrix or not reporter.failed:
                result = _run_scenario(source, suite, engine, reporter, strict=version.is_control)
                if result is not None:
                    facts.info = facts.info or result.info
                    facts.results |= {source.name: result} if result.findings else {}
        if suite.pytest_arguments and not (suite.first_kill and reporter.failed):
            from slotsim.sim.mutation.pytests import run_pytest

            run_pytest(suite, engine, reporter, strict=version.is_control)
        if suite.fuzzes and not reporter.failed and (likely is None or FUZZ in likely):
            campaign = hunt.fuzz_as_test(suite, engine, reporter, strict=version.is_control)
            if campaign is not None:
                facts.info, facts.fuzz_runs = facts.info or campaign.info, campaign.runs
    facts.imported = any(name.removesuffix(".__init__") in sys.modules for name in version.imported)
    if version.is_control:
        facts.late_imports = _safe_to_import([name for name in sys.modules if name not in loaded])
    return facts


def _run_scenario(
    source: Source, suite: Suite, engine: Engine, reporter: Reporter, *, strict: bool
) -> Result | None:
    reporter.begin(source.name, suite.limit_s(source.name, time_limit_s(source.scenario)))
    try:
        with located(source.name, source.text):
            result = examine(engine, source.scenario)
    except Exception as error:
        failure = internal_error(error)
        if strict:
            raise failure from None
        # The control ran, so the change broke something that the census or the driver leans on.
        reporter.end(kind="error", message=str(error) if failure is error else repr(error))
        return None
    if strict:
        oracle = suite.oracle
        named = with_names(result, source.scenario, oracle.faults, engine)
        new = [each for each in leading(named.findings) if not oracle.excuses(each)]
    else:
        # What the control did not show is the change's doing, even if it is listed as known.
        control = suite.control_results.get(source.name)
        findings = leading(result.findings)
        new = [each for each in findings if not (control and has_failure(control, result, each))]
    if new:
        finding = new[0]
        reporter.end(kind=finding.kind, message=finding.message, finding=finding)
    else:
        reporter.end()
    return result


def _safe_to_import(modules: Sequence[str]) -> tuple[str, ...]:
    """Only what we know, and pytest's plugins. A user's own code may need their conftest first."""
    plugins = importlib.metadata.entry_points(group="pytest11")
    engines = (record.package for record in registry.records() if record.releases)
    known = {*_LIBRARIES, *engines, *(plugin.module.partition(".")[0] for plugin in plugins)}
    return tuple(name for name in modules if name.partition(".")[0] in known)
