"""How soon a search finds each fixed bug of an engine on its last red release.

    python benchmarks/release_bugs.py [--base] [--seeds N...] [--workers N] [SPECIMEN...]

The specimens are those that an engine's record has in `specimens_fixed_in`. The search has default
settings, starts from no specimen, and goes on past other findings until it meets this bug. `--base`
makes the first green release its base. Each seed starts the engines anew, as a command does, and
all processor time counts.

A finding is the bug if it has the specimen's name, which it gets only if the listed cure ends it.
A specimen that is no listed fault is known by its `[expect]`, and by the green release lacking it.
"""

import argparse
import contextlib
from collections.abc import Iterator

from msgspec.structs import replace
from processor_time import adopt_orphans, spent_s

from slotsim.backend import registry
from slotsim.backend.protocol import Target
from slotsim.scenarios.reader import read_specimen
from slotsim.sim.dispatch import run_on
from slotsim.sim.gate.base import find_sides
from slotsim.sim.novelty.differential import Differential
from slotsim.sim.novelty.known import published_faults
from slotsim.sim.novelty.likeness import has_failure
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.project import Project
from slotsim.sim.search.campaign import Campaign, Discovery
from slotsim.sim.search.events import RunEnded, SearchEvent
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan
from slotsim.sim.workers.protocol import Workers
from slotsim.sim.workers.start import start_sides, start_workers

LIMIT_S = 360
"""Three minutes on two cores."""


def fixed_bugs() -> dict[str, tuple[Target, Target]]:
    """Each specimen's last red release, and its first green one."""
    bugs = {}
    for record in registry.records():
        for name, fixed in record.specimens_fixed_in.items():
            green = Target(backend=record.name, engine=fixed)
            broken = record.releases[record.releases.index(fixed) - 1]
            bugs[name] = replace(green, engine=broken), green
    return bugs


def is_the_bug(found: Discovery, name: str, green: Target) -> bool:
    if found.standing not in ("new", "unjudged"):
        return False
    if any(fault.name == name for fault in published_faults(green)):
        return found.finding.name == name
    expect = read_specimen(name).scenario.expect
    if found.finding.name or expect is None or not found.finding.matches(expect):
        return False
    return not has_failure(run_on(green, found.scenario), found.result, found.finding)


@contextlib.contextmanager
def started(red: Target, base: Target | None, count: int) -> Iterator[tuple[Workers, Oracle]]:
    if base is None:
        with start_workers(red, count) as workers:
            yield workers, Oracle(red)
        return
    sides = find_sides(base.engine or "", red)
    with start_sides(sides, count) as (workers, old):
        yield workers, Differential(sides, lambda: workers, lambda: old, Project())


def time_to_find(name: str, seed: int, options: argparse.Namespace) -> str:
    (red, green), began_s, outcome = fixed_bugs()[name], spent_s(), "stopped"

    def watch(campaign: Campaign, event: SearchEvent) -> None:
        nonlocal outcome
        if isinstance(event, RunEnded):
            used_s = spent_s() - began_s
            if used_s > LIMIT_S or any(is_the_bug(each, name, green) for each in event.found):
                outcome = f"{'missed' if used_s > LIMIT_S else round(used_s)} ({campaign.runs})"
                raise KeyboardInterrupt

    plan = Plan(seed=seed, runs=10**6, keep_going=True, shrink=False, out=None)
    with started(red, green if options.base else None, options.workers) as (workers, oracle):
        fuzz(workers, plan, watch, oracle)
    return outcome


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("specimens", nargs="*")
    parser.add_argument("--base", action="store_true")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--workers", type=int, default=1)
    options, bugs = parser.parse_args(), fixed_bugs()
    if unknown := [name for name in options.specimens if name not in bugs]:
        parser.error(f"{unknown[0]} is none of {', '.join(bugs)}")
    adopt_orphans()
    print("| Bug | Release | Processor seconds (and runs) to find, by seed |")
    print("|---|---|---|")
    for name in options.specimens or bugs:
        print(f"| `{name}` | {bugs[name][0].engine} |", end="", flush=True)
        for index, seed in enumerate(options.seeds):
            print(f"{',' * bool(index)} {time_to_find(name, seed, options)}", end="", flush=True)
        print(" |")


if __name__ == "__main__":
    main()
