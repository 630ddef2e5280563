"""The flags of the commands that search."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from slotsim.cli.shared.flags import option, path_option, seconds_option, text_option
from slotsim.sim.search.plan import DEFAULT_OUT, Plan, parse_shard

WorkerCount = Annotated[
    int | None, option("--workers", "N", "Use this many processes. Default 1.", min=1, max=1024)
]
NoCorpus = Annotated[
    bool, typer.Option("--no-corpus", help="Do not replay the engine's starting corpus.")
]


@dataclass(frozen=True)
class BudgetFlags:
    """Apart from the rest, since `mutate` and `shrink` spend theirs on something else."""

    runs: Annotated[int | None, option("--runs", "N", "Stop after this many scenarios.", min=1)] = (
        None
    )
    time_s: Annotated[float | None, seconds_option("--time", "Search this long. Default 60.")] = (
        None
    )
    keep_going: Annotated[bool, typer.Option("--keep-going", help="Search on after a finding.")] = (
        False
    )


@dataclass(frozen=True)
class SearchFlags:
    seed: Annotated[int, option("--seed", "N", "The search's seed. Default 0.", min=0)] = 0
    worker_count: WorkerCount = None
    out: Annotated[Path | None, path_option("--out", "DIR", "Where to save. Default .slotsim.")] = (
        None
    )
    shard: Annotated[
        str | None, text_option("--shard", "I/N", "Be part I of N, counted from 1.")
    ] = None
    ray: Annotated[
        str | None, text_option("--ray", "ADDRESS", "Spread the work over this Ray cluster.")
    ] = None

    @property
    def folder(self) -> Path:
        return self.out or DEFAULT_OUT

    def plan(self, budget: BudgetFlags) -> Plan:
        return Plan(
            seed=self.seed,
            runs=budget.runs,
            time_s=budget.time_s,
            shard=parse_shard(self.shard),
            keep_going=budget.keep_going,
            out=self.folder,
        )
