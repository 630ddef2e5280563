"""Checked steps a second, against the first release's, on the same scenarios in one run.

The first release draws the scenarios. The two sides then take turns, a scenario at a time, so
that other load on the machine falls on both alike. Each side's time is that of `slotsim.run`, so
it has the engine's start and the trip to a worker in it.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import first_release

ENGINES = {"reference": ("", 600), "SGLang 1.0.1": ("1.0.1", 150)}
_DRAW = """
import sys, pathlib, slotsim
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import Space
for run in range(600):
    pathlib.Path(f"{run}.toml").write_text(slotsim.dumps(draw_scenario(seeded(0, run), Space())))
"""
_SERVE = """
import sys, time, slotsim
for line in sys.stdin:
    scenario, started = slotsim.load(line.strip()), time.perf_counter()
    try:
        result = slotsim.run(scenario, engine=sys.argv[1] or None)
    except slotsim.SlotsimError:
        result = None
    steps = result.steps if result and not result.findings else 0
    print(steps, time.perf_counter() - started, flush=True)
"""


def start(source: Path, folder: Path, *arguments: str) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [sys.executable, "-c", *arguments],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(source)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def ask(side: "subprocess.Popen[str]", run: int) -> tuple[int, float]:
    assert side.stdin and side.stdout
    print(f"{run}.toml", file=side.stdin, flush=True)
    steps, seconds = side.stdout.readline().split()
    return int(steps), float(seconds)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, first = Path(scratch), Path(scratch) / "first"
        first_release.unpack(first)
        start(first, folder, _DRAW).communicate()
        for name, (engine, count) in ENGINES.items():
            sides = [
                start(each, folder, _SERVE, engine) for each in (first, first_release.CHECKOUT)
            ]
            rounds = [[ask(side, run) for side in sides] for run in range(count)]
            # The first few pay for imports, and a run with a finding is replayed for blame.
            clean = [pair for pair in rounds[10:] if all(steps for steps, _ in pair)]
            before, now = (
                sum(steps for steps, _ in runs) / sum(seconds for _, seconds in runs)
                for runs in zip(*clean, strict=True)
            )
            print(f"| {name} | {len(clean)} | {now:,.0f} | {before:,.0f} | {now / before:.2f} |")
            for side in sides:
                side.communicate()


if __name__ == "__main__":
    main()
