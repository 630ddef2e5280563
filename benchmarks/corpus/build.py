"""Rebuild an engine's starting corpus from a search of its newest release.

    python benchmarks/corpus/build.py sglang|vllm --runs N [--seed N] [--workers N] [--afresh]
        [--set KEY=VALUE...]
    python benchmarks/corpus/build.py sglang|vllm --check

The search starts from the corpus that is there, unless `--afresh`, so several searches add up if
each has a seed of its own. Only runs with no finding and no risk are kept. With `--runs 0` the
corpus is only run and chosen again, which drops what a new check or a new release fails. `--check`
changes nothing: it shows what the corpus reaches, and exits with 1 unless all of it runs clean.
"""

import argparse
import ast
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec
from cover import Candidate, Pool, shorter

from slotsim.backend.code import code_of
from slotsim.backend.coverage import is_give_back
from slotsim.backend.coverage.points import points_of
from slotsim.backend.protocol import Target
from slotsim.backend.registry import record_named, records
from slotsim.cli.shared.inputs import settings_from
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import FORMAT, Scenario
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.search.budget import Budget
from slotsim.sim.search.campaign import Campaign, Discovery, new_campaign
from slotsim.sim.search.feedback import Coverage
from slotsim.sim.search.loop import search
from slotsim.sim.search.plan import Plan, holding, space_for
from slotsim.sim.search.source import Draws
from slotsim.sim.search.starting import read_shipped
from slotsim.sim.search.trials import Trial, never, try_each
from slotsim.sim.workers.protocol import Workers
from slotsim.sim.workers.start import start_workers

EXTRA_COST = 3000
"""In steps, for old branches in new states. A short gate must have time left to search."""


class Collecting(Coverage):
    def __init__(self, campaign: Campaign, space: Space, pool: Pool) -> None:
        super().__init__(campaign, space.geometry)
        self._pool = pool

    def learn(self, run: int, scenario: Scenario, trial: Trial, found: Sequence[Discovery]) -> None:
        super().learn(run, scenario, trial, found)
        self._pool.add(scenario, trial)


def search_into(pool: Pool, workers: Workers, start: list[Scenario], plan: Plan) -> None:
    campaign, space = new_campaign(workers, plan.seed), space_for(workers, plan.space)
    campaign.corpus.opening, campaign.corpus.first_replays = start, len(start)
    source, feedback = Draws(campaign, plan, space), Collecting(campaign, space, pool)
    for _ in search(source, feedback, Oracle(), Budget(plan), workers=workers, campaign=campaign):
        pass
    for trouble in campaign.troubles:
        print(f"error: {trouble.message}")
    print(
        f"{campaign.runs:,} runs: {len(pool.candidates):,} clean, {campaign.refused_runs} refused"
    )
    print(f"Any run: {described(campaign.branches)}. Clean runs: {described(pool.branches)}.")


def marked(workers: Workers, scenarios: list[Scenario]) -> Iterator[Trial]:
    return try_each(workers, scenarios, explains=never, notes="marks")


def is_clean(scenarios: list[Scenario], workers: Workers) -> bool:
    pool = Pool()
    for count, trial in enumerate(marked(workers, scenarios), 1):
        if not pool.add(scenarios[count - 1], trial):
            ends = (*trial.result.findings, *trial.result.risks) if trial.result else ()
            print(f"scenario {count}: {trial.refusal or trial.trouble or ends[0].message}")
        if count in (10, 20, 40, 80, len(scenarios)):
            cost = sum(each.cost for each in pool.candidates)
            print(f"{count} scenarios, which cost {cost:,} steps: {described(pool.branches)}")
    return len(pool.candidates) == len(scenarios)


def minimised(pool: Pool, workers: Workers) -> list[Candidate]:
    by_cost = sorted(pool.cover(0), key=lambda each: each.cost)
    parts = [part for each in by_cost[len(by_cost) // 2 :] for part in shorter(each.scenario)]
    for scenario, trial in zip(parts, marked(workers, parts), strict=True):
        pool.add(scenario, trial)
    return pool.cover(EXTRA_COST)


def covers(pool: Pool, chosen: list[Candidate], target: Target) -> dict[str, dict[str, list[int]]]:
    code, found = code_of(target), {}
    for file in code.files():
        branches = defaultdict(list)
        for number, point in points_of(ast.parse((code.root / file).read_text()), file).items():
            if number in pool.branches:
                branches[point.function].append(number)
        if branches:
            found[file] = {
                function: [chosen.index(each) for each in pool.greedy(chosen, pool.bits(numbers))]
                for function, numbers in branches.items()
            }
    return found


def text_of(pool: Pool, chosen: list[Candidate], target: Target, runs: int) -> str:
    """With a line for each file and each scenario, so that a diff shows what has changed."""

    def line(value: object) -> str:
        return json.dumps(value, separators=(",", ":"))

    files = (f"{line(file)}:{line(each)}" for file, each in covers(pool, chosen, target).items())
    scenarios = (line({"format": FORMAT, **msgspec.to_builtins(each.scenario)}) for each in chosen)
    return '{{"release":{},"runs":{},\n"functions":{{\n{}}},\n"scenarios":[\n{}]}}\n'.format(
        line(target.engine), runs, ",\n".join(files), ",\n".join(scenarios)
    )


def described(branches: set[int]) -> str:
    return f"{len(branches):,} branches, of which {sum(map(is_give_back, branches))} give back"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=[each.name for each in records() if each.corpus])
    parser.add_argument("--runs", type=int, default=0)
    parser.add_argument("--seed", type=int, default=1000, help="not one that a user would pick")
    parser.add_argument("--workers", type=int, default=1)
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--afresh", action="store_true")
    either.add_argument("--check", action="store_true")
    parser.add_argument("--set", action="append", help="hold this in the new draws")
    asked = parser.parse_args()
    record, pool, start, runs = record_named(asked.engine), Pool(), [], asked.runs
    target = Target(backend=record.name, engine=record.releases[-1])
    if not asked.afresh:
        shipped, start = read_shipped(record.corpus)
        runs += shipped.runs
    space = holding(settings_from(asked.set))
    plan = Plan(seed=asked.seed, runs=len(start) + asked.runs, keep_going=True, space=space)
    with start_workers(target, asked.workers) as workers:
        if asked.check:
            raise SystemExit(not is_clean(start, workers))
        search_into(pool, workers, start, plan)
        chosen = minimised(pool, workers)
    record.corpus.write_text(text_of(pool, chosen, target, runs))
    print(f"{record.corpus}: {len(chosen)} scenarios, with {described(pool.branches)}")


if __name__ == "__main__":
    main()
