"""What the `race` check costs on SGLang 1.0.1, and how soon a search finds its barrier gone.

    python benchmarks/races.py cost
    python benchmarks/races.py search [SEED_COUNT [WORKER_COUNT]]

The search has default settings, starts from no specimen and passes over the listed faults. It has
no base, so nothing tells it which line is gone. Its time includes loading SGLang, but no shrinking.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import processor_time
from switch_cost import cost_text, timed_pairs

from slotsim.backend.protocol import Target
from slotsim.backend.releases import locate
from slotsim.backend.sglang.record import RECORD
from slotsim.scenarios.settings import HOST_CACHE
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.project import Project
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan, holding
from slotsim.sim.workers.start import start_workers

RELEASE = "1.0.1"
BARRIER = "self._apply_war_barrier()"


def cost() -> None:
    target, held = Target(backend="sglang", engine=RELEASE), holding({HOST_CACHE: False})
    print(cost_text(list(timed_pairs(target, held, "races", 60))))


def search(seed_count: str = "3", worker_count: str = "2") -> None:
    processor_time.adopt_orphans()
    with tempfile.TemporaryDirectory() as folder:
        package = shutil.copytree(f"{locate(RECORD, RELEASE)}/sglang", Path(folder) / "sglang")
        scheduler = package / "srt" / "managers" / "scheduler.py"
        before, after = scheduler.read_text().split(BARRIER)
        scheduler.write_text(f"{before}pass{after}")
        target = Target(backend="sglang", engine=folder)
        print("| seed | found | runs | processor seconds |\n|---|---|---|---|")
        for seed in range(int(seed_count)):
            started = processor_time.spent_s()
            plan = Plan(seed=seed, runs=1000, shrink=False, out=None)
            with start_workers(target, int(worker_count)) as workers:
                campaign = fuzz(workers, plan, oracle=Oracle(target, Project(allow_known=True)))
            spent = processor_time.spent_s() - started
            found = "; ".join(
                f"{each.finding.kind}: {each.finding.message}" for each in campaign.new
            )
            print(f"| {seed} | {found or 'nothing'} | {campaign.runs} | {spent:.0f} |", flush=True)


if __name__ == "__main__":
    {"cost": cost, "search": search}[sys.argv[1]](*sys.argv[2:])
