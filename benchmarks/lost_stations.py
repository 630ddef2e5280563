"""Lose each station of SGLang 1.0.1 in turn, and look for false alarms at the wider step.

    python benchmarks/lost_stations.py [RUNS] [NAME ...]

A station is lost by renaming its function and putting a twin beside it. The scenarios are drawn
as a search draws them, and those that the release fails are left out. Any finding is printed.
"""

import functools
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from refactors import hooked
from refactors.checkouts import RELEASE, Change, Checkout, with_twin
from refactors.warm import warm_hosts
from sglang_backend.traffic import every_event

from slotsim.backend.protocol import Target
from slotsim.backend.renames.outline import name_of
from slotsim.errors import SlotsimError
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import Space
from slotsim.sim.runner import execute
from slotsim.sim.search.plan import space_for
from slotsim.sim.workers.kept import perform, workers_for

NEWEST = Target(backend="sglang", engine=RELEASE)


def trouble(target: Target, scenario: object) -> str | None:
    try:
        result = perform(target, functools.partial(execute, scenario), 120)
    except SlotsimError as error:
        return f"error: {error}"
    return next((f"{e.kind} at {e.label}: {e.message}" for e in result.findings), None)


def main(runs: str = "30", *names: str) -> None:
    with tempfile.TemporaryDirectory() as folder, warm_hosts(Path(folder)):
        checkout = Checkout(Path(folder) / "checkout")
        space = space_for(workers_for(NEWEST), Space(held={"tree_core": "python"}))
        drawn = [every_event(), *(draw_scenario(seeded(0, run), space) for run in range(int(runs)))]
        clean = [each for each in drawn if trouble(NEWEST, each) is None]
        for place in perform(NEWEST, hooked.dispensable, 120):
            if not names or name_of(place) in names:
                engine = checkout.take(with_twin(Change(), place, "either"))
                target = Target(backend="sglang", engine=engine)
                info = perform(target, functools.partial(execute, clean[0]), 120).info
                if not any(name_of(place) in note for note in info.unchecked):
                    raise SystemExit(f"{place} was not reported as lost: {info.renamed}")
                found = [trouble(target, each) for each in clean]
                print(f"{name_of(place):32}{found.count(None)} of {len(clean)} pass", flush=True)
                for index, each in enumerate(found):
                    print(f"    {index}: {each[:200]}\n" if each else "", end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
