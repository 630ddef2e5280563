"""Show that each known incident is red with its fault and green without."""

import importlib.util

from msgspec import Struct
from msgspec.structs import replace

from slotsim.backend import targets
from slotsim.backend.protocol import Target
from slotsim.backend.sglang.releases import RELEASES
from slotsim.errors import ConfigRefused, MissingExtra, SlotsimError, Uncheckable, Unsupported
from slotsim.scenarios.reader import Source, located
from slotsim.sim.results import Result
from slotsim.sim.session import run_on

FIRST_GREEN_RELEASE = {
    "swa-deferred-remap": "0.5.19",
    "stale-checkpoint": "0.5.22",
    "lazy-sentinel-freed": "0.5.22",
    "lazy-donation-starved": "0.5.23",
}
"""The incidents that published releases had. The rest come from a fork."""


class Trial(Struct, frozen=True):
    target: Target
    result: Result
    should_fail: bool


class Specimen(Struct, frozen=True):
    source: Source
    trials: tuple[Trial, ...] = ()
    problems: tuple[str, ...] = ()
    skipped: str | None = None


def try_specimen(source: Source, asked: Target | None, *, named: bool) -> Specimen:
    """Try it on `asked`, or on both built-in backends. One that is `named` is never skipped."""
    try:
        with located(source.name, source.text):
            trials = tuple(
                Trial(target, run_on(target, source.scenario), should_fail)
                for target, should_fail in _plan(source, asked)
            )
    except (MissingExtra, Unsupported, ConfigRefused) as error:
        if named or (asked is not None and isinstance(error, MissingExtra | Uncheckable)):
            raise
        return Specimen(source, skipped=str(error).removeprefix(source.name).lstrip(",: "))
    return Specimen(source, trials, tuple(_problems(source, trials)))


def _plan(source: Source, asked: Target | None) -> list[tuple[Target, bool]]:
    replay = source.scenario.replay
    if asked is not None and asked.backend not in targets.BUILT_IN:
        if replay.check:
            raise Unsupported("it shows a fault in the built-in torch pool.")
        first_green = FIRST_GREEN_RELEASE.get(source.name, RELEASES[0])
        return [(asked, asked.engine in RELEASES[: RELEASES.index(first_green)])]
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


def _problems(source: Source, trials: tuple[Trial, ...]) -> list[str]:
    problems = []
    digests: dict[str | None, str] = {}
    for trial in trials:
        findings, target = trial.result.findings, trial.target
        expect = source.scenario.expect if trial.should_fail else None
        if findings and not trial.should_fail:
            problems.append(f"red on {target.backend} with no fault planted")
        elif trial.should_fail and not findings:
            problems.append(f"green on {target.backend}, where it should be red")
        elif expect and not any(finding.matches(expect) for finding in findings):
            problems.append(f"red on {target.backend}, but not as [expect] says")
        if digests.setdefault(target.fault, trial.result.digest) != trial.result.digest:
            problems.append(f"the digests of reference and {target.backend} differ")
    return problems
