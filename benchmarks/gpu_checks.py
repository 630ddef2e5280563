"""The parts of `make gpu`, which gpu.py runs: gpu_checks.py PART RESULT_FILE DEVICE ENGINE.

Each check compares DEVICE with something that needs no GPU. In a dry run DEVICE is the CPU.
"""

import itertools
import json
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gpu_calls
import gpu_races
import gpu_speed
from msgspec.structs import replace

from slotsim.backend.protocol import Target
from slotsim.backend.shared.geometry import GEOMETRY
from slotsim.errors import ScenarioError, SlotsimError, Uncheckable
from slotsim.scenarios.events import Submit
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.reader import planted_specimen_names, read_specimen
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.dispatch import run_on
from slotsim.sim.readings import CROWD
from slotsim.sim.results import Result
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan
from slotsim.sim.specimens import try_specimen
from slotsim.sim.workers.kept import kept_workers
from slotsim.sim.workers.start import start_workers

Check = dict[str, Any]

FUZZ_RUNS = {"cuda": 400, "cpu": 4}
COMPARED_RUNS = {"cuda": 40, "cpu": 2}


def check(name: str, summary: str, problems: list[str], **details: Any) -> Check:
    return {"name": name, "summary": summary, "problems": problems, **details}


def specimens(device: str) -> Check:
    target, names = Target(backend="torch", device=device), planted_specimen_names()
    tried = [try_specimen(read_specimen(name), target, alone=True) for name in names]
    problems = [f"{one.source.name}: {problem}" for one in tried for problem in one.problems]
    return check("specimens", f"{len(tried)}, each with and without its fault", problems)


def fuzz_digests(device: str) -> Check:
    campaigns = []
    for target in (Target(), Target(backend="torch", device=device, check="sync")):
        with start_workers(target, 2 if device == "cuda" else 1) as workers:
            campaigns.append(fuzz(workers, Plan(runs=FUZZ_RUNS[device], out=None, shrink=False)))
    reference, tested = campaigns
    problems = [f"{one.finding.site}: {one.finding.message}" for one in tested.discoveries]
    problems += [trouble.message for trouble in tested.troubles]
    if tested.digest != reference.digest:
        problems.append(f"the digest is {tested.digest}, and reference's is {reference.digest}")
    summary = f"{tested.runs} runs and {tested.steps:,} steps against reference, with --check sync"
    return check("fuzz", summary, problems, digest=tested.digest)


def single_calls(device: str) -> Check:
    problems = [
        f"`{call}` {'does not wait' if expected else 'waits'} on {where}"
        for call, expected in gpu_calls.CALLS.items()
        for where in sorted({"cpu", device})
        if gpu_calls.waits(call, where) != expected
    ]
    return check("single calls", f"{len(gpu_calls.CALLS)}, predicted against real", problems)


def sanitizer(device: str) -> Check:
    compared = gpu_races.compare(device)
    races = {each.title: sorted(each.sanitized) for each in compared}
    summary = (
        f"{len(compared)} runs, predicted against torch's; {sum(map(bool, races.values()))} race"
    )
    problems = [each.problem for each in compared if each.problem]
    return check("sanitizer", summary, problems, races=races)


def against_cpu(name: str, target: Target, scenarios: dict[str, Scenario]) -> Check:
    """The same digests and findings, and real syncs at just the stations and lines predicted."""
    problems, compared_count = [], 0
    predicted: Counter[str] = Counter()
    real: Counter[str] = Counter()
    for title, scenario in scenarios.items():
        try:
            on_cpu = run_on(replace(target, device="cpu"), scenario)
        except Uncheckable:
            raise
        except ScenarioError:
            continue  # The engine refuses these settings anywhere.
        try:
            on_device = run_on(target, scenario)
        except ScenarioError as error:
            problems.append(f"{title}: {error}")
            continue
        compared_count += 1
        predicted += _syncs(on_cpu)
        real += _syncs(on_device)
        if _outcome(on_cpu) != _outcome(on_device):
            problems.append(f"{title}: {_outcome(on_device)}, but {_outcome(on_cpu)} on the CPU")
    problems += [f"predicted, but not real: {place}" for place in predicted if place not in real]
    problems += [f"real, but not predicted: {place}" for place in real if place not in predicted]
    if not compared_count or (target.fault == "host-sync" and not real):
        problems.append("there was nothing to compare")
    summary = (
        f"{compared_count} runs against the CPU; {predicted.total():,} syncs predicted and "
        f"{real.total():,} real, at {len(real)} stations and lines"
    )
    return check(name, summary, problems, predicted=predicted, real=real)


def large_pools(device: str) -> Check:
    """On a GPU these free lists stay there. Each scenario runs sound, and with a fault."""
    fault = "donate-and-free"
    specimen = read_specimen(fault).scenario
    sizes = {"max_total_tokens": 758_528, "max_mamba_cache_size": 8192}
    alone = replace(specimen, config={**specimen.config, **sizes})
    others = (Submit(f"crowd{n}", f"{100 + n}*2", 1) for n in range(CROWD + 20))
    crowded, problems = replace(alone, events=(*others, *alone.events)), []
    for scenario, planted in itertools.product((alone, crowded), (None, fault)):
        right = run_on(Target(fault=planted), scenario)
        tested = run_on(Target(backend="torch", device=device, fault=planted), scenario)
        if _outcome(tested) != _outcome(right) or bool(right.findings) != bool(planted):
            problems.append(f"{_outcome(tested)}, and {_outcome(right)} on reference")
    return check("large pools", "758,528 slots, crowded or not, with a fault or none", problems)


def _syncs(result: Result) -> Counter[str]:
    syncs = [finding for finding in result.findings if finding.kind == "sync"]
    return Counter({f"{one.station} {one.site} {one.function}": one.count for one in syncs})


def _outcome(result: Result) -> tuple[str, ...]:
    broken = [f"{one.message} at {one.site}" for one in result.findings if one.kind != "sync"]
    return (result.digest, *broken)


def _drawn(device: str) -> dict[str, Scenario]:
    """With the Python tree core: a published Rust core does not work with every torch."""
    return {
        f"run {run}": draw_scenario(seeded(0, run), Space(geometry=GEOMETRY))
        for run in range(COMPARED_RUNS[device])
    }


def checks_of(part: str, device: str, engine: str) -> Iterator[Check]:
    if part == "torch":
        yield specimens(device)
        yield single_calls(device)
        faulty = Target(backend="torch", device=device, check="sync", fault="host-sync")
        yield against_cpu("host-sync", faulty, _drawn(device))
        yield fuzz_digests(device)
        yield large_pools(device)
    elif part == "sanitizer":
        yield sanitizer(device)
    elif part == "sglang":
        known = {name: read_specimen(name).scenario for name in planted_specimen_names()}
        del known[gpu_races.FAULT]  # SGLang's host cache runs only on a CPU.
        target = Target(backend="sglang", device=device, check="sync", engine=engine)
        with ThreadPoolExecutor() as threads:  # Each import can take most of a minute.
            list(threads.map(kept_workers, {target, replace(target, device="cpu")}))
        yield against_cpu("sglang specimens", target, known)
        yield against_cpu("sglang fuzz", target, _drawn(device))
    else:
        figures = gpu_speed.measure(device)
        yield check("benchmark", gpu_speed.in_words(figures), [], figures=figures)


def main(part: str, result_file: str, device: str, engine: str) -> None:
    with Path(result_file).open("a") as results:
        try:
            for one in checks_of(part, device, engine):
                print(json.dumps(one), file=results, flush=True)
                print(f"finished {one['name']}", file=sys.stderr)
        except SlotsimError as error:
            print(json.dumps(check(part, "it could not go on", [str(error)])), file=results)


if __name__ == "__main__":
    main(*sys.argv[1:])
