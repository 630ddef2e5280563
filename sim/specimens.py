"""Show that each known incident is red with its fault and green without."""

import importlib.util

from msgspec.structs import replace

from slotsim.backend import registry
from slotsim.backend.protocol import Target
from slotsim.errors import ConfigRefused, MissingExtra, SlotsimError, Uncheckable, Unsupported
from slotsim.scenarios.reader import Source, located
from slotsim.sim.dispatch import run_on
from slotsim.sim.ran import Specimen, SpecimenRun


def try_specimen(source: Source, asked: Target | None, *, alone: bool) -> Specimen:
    """Try it on `asked`, or on both built-in backends. One that is `alone` is never skipped."""
    try:
        with located(source.name, source.text):
            runs = tuple(
                SpecimenRun(target, run_on(target, source.scenario), should_fail)
                for target, should_fail in _plan(source, asked, alone)
            )
    except (MissingExtra, Unsupported, ConfigRefused) as error:
        if alone or (asked is not None and isinstance(error, MissingExtra | Uncheckable)):
            raise
        return Specimen(source, skipped=str(error).removeprefix(source.name).lstrip(",: "))
    return Specimen(source, runs, tuple(_problems(source, runs)))


def _plan(source: Source, asked: Target | None, alone: bool) -> list[tuple[Target, bool]]:
    replay = source.scenario.replay
    if asked is not None and asked.backend not in registry.BUILT_IN:
        if replay.check:
            raise Unsupported("it shows a fault in the built-in torch pool.")
        record = registry.record_of(asked)
        fixed_in = record.specimens_fixed_in.get(source.name)
        red = record.releases[: record.releases.index(fixed_in)] if fixed_in else ()
        return [(asked, asked.engine in red)]
    if replay.backend and replay.engine:
        if asked is not None or not alone:
            backend = "" if replay.backend == registry.DEFAULT else f"--backend {replay.backend} "
            raise Unsupported(f"it is a fault of a release: use {backend}--engine {replay.engine}.")
        broken = Target(backend=replay.backend, engine=replay.engine)
        fixed_in = registry.record_of(broken).specimens_fixed_in[source.name]
        return [(broken, True), (replace(broken, engine=fixed_in), False)]
    with_torch = asked.backend == "torch" if asked else bool(importlib.util.find_spec("torch"))
    torch = Target(backend="torch", device=asked.device if asked else "cpu", check=replay.check)
    if replay.backend != "torch":
        bases = [Target(), torch] if with_torch else [Target()]
    elif asked is None or with_torch:
        bases = [torch]
    else:
        raise Unsupported("it needs real tensors: use --backend torch.")
    if replay.fault is None:
        raise SlotsimError(f"{source.name} names no fault.")
    faults = ((replay.fault, True), (None, False))
    return [(replace(base, fault=fault), red) for base in bases for fault, red in faults]


def _problems(source: Source, runs: tuple[SpecimenRun, ...]) -> list[str]:
    problems = []
    digests: dict[str | None, str] = {}
    for run in runs:
        findings, target = run.result.findings, run.target
        expect = source.scenario.expect if run.should_fail else None
        if findings and not run.should_fail:
            problems.append(f"red on {target.backend} with no fault planted")
        elif run.should_fail and not findings:
            problems.append(f"green on {target.backend}, where it should be red")
        elif expect and not any(finding.matches(expect) for finding in findings):
            problems.append(f"red on {target.backend}, but not as [expect] says")
        if digests.setdefault(target.fault, run.result.digest) != run.result.digest:
            problems.append(f"the digests of reference and {target.backend} differ")
    return problems
