"""What checking costs, and how that grows with the traffic, beside the first release.

    python benchmarks/checking.py [cost] [reference] [torch] [sglang] [vllm]

`cost` compares checked and unchecked runs of SGLang. A backend's name compares 200 requests, nodes,
sessions or output tokens with 2,000. Times are processor time, without the import and the build.
"""

import contextlib
import json
import os
import runpy
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import first_release

import slotsim
from slotsim.backend.protocol import Target
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import Space
from slotsim.sim.search.plan import space_for
from slotsim.sim.workers.start import start_workers

File = dict[str, Any]

CROWDS = runpy.run_path(str(first_release.CHECKOUT / "tests/changes/crowds.py"))
RELEASES = {"reference": "", "torch": "", "sglang": "1.0.1", "vllm": "0.35.0"}
MODES = ("checked", "no census", "unchecked")
REPEATS, DRAWN_COUNT = 3, 30
submit = CROWDS["submit"]


class Side:
    """A process with one version of slotsim and one engine."""

    def __init__(self, source: Path, backend: str) -> None:
        script = Path(__file__).with_name("checking_side.py")
        self.process = subprocess.Popen(
            [sys.executable, script, backend, RELEASES[backend]],
            env={**os.environ, "PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, file: File, mode: str = "checked") -> dict[str, float]:
        """Empty if it cannot run the scenario, or has a finding."""
        assert self.process.stdin and self.process.stdout
        print(json.dumps([file, mode]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


@contextlib.contextmanager
def sides(first: Path, backend: str) -> Iterator[list[Side]]:
    """Today's, and then the first release's, which has no vLLM."""
    started = [
        Side(each, backend) for each in [first_release.CHECKOUT, first][: 1 + (backend != "vllm")]
    ]
    with contextlib.ExitStack() as stack:
        for side in started:
            stack.enter_context(side.process)
        yield started


def production(core: str) -> File:
    """A 24k-token prompt, then one that extends it, in the pools of a real server's log."""
    events = [submit("first", "7*24576", 40), {"do": "finish", "id": "first"}]
    events.append(submit("second", "7*24576 8*1000", 40))
    config = {"max_total_tokens": 758_528, "max_mamba_cache_size": 30}
    return {"events": events, "sim": {"tree_core": core}, "config": config}


def small(core: str) -> File:
    """Forty requests with shared prefixes."""
    events = [submit(f"r{n}", f"{n % 3}*{64 * (1 + n % 2)} {n}*{20 + n}", 12) for n in range(40)]
    config = {"max_total_tokens": 2048, "chunked_prefill_size": 128, "mamba_track_interval": 64}
    return {"events": events, "sim": {"tree_core": core}, "config": config}


def drawn() -> list[File]:
    """As a default search draws them, but for the comparison of cores, which is two runs."""
    with start_workers(Target(backend="sglang", engine=RELEASES["sglang"]), 1) as workers:
        space = space_for(workers, Space(held={"compare_cores": False}))
    scenarios = (draw_scenario(seeded(0, run), space) for run in range(DRAWN_COUNT))
    return [tomllib.loads(slotsim.dumps(each)) for each in scenarios]


def cost_of(side: Side, files: list[File], repeats: int) -> str:
    """The modes take turns, so that other load falls on all alike. The first run only warms up."""
    seconds, steps = Counter[str](), 0.0
    for file in files:
        if first := side.run(file):
            rounds = [[side.run(file, mode) for mode in MODES] for _ in range(repeats)]
            steps += first["steps"]
            for mode, runs in zip(MODES, zip(*rounds, strict=True), strict=True):
                seconds[mode] += min(run["run_s"] for run in runs)
    checked, no_census, unchecked = (seconds[mode] for mode in MODES)
    return f"{1000 * checked / steps:.2f} | {checked / unchecked:.2f} | {checked / no_census:.2f}"


def cost(first: Path) -> None:
    print("Then for each side: ms a checked step, against unchecked, and against no census.")
    files = drawn()
    with sides(first, "sglang") as both:
        for make in (production, small):
            for core in ("python", "rust"):
                figures = " | ".join(cost_of(side, [make(core)], REPEATS) for side in both)
                print(f"| {make.__name__} | {core} | {figures} |", flush=True)
        print(f"| drawn | both | {cost_of(both[0], files, 1)} |", flush=True)


def crowd(kind: str, count: int, core: str) -> File:
    config = {
        "max_total_tokens": 131_072,
        "page_size": CROWDS["PAGE_TOKENS"],
        "max_running_requests": 8,
    }
    if kind == "sessions":
        config |= {"enable_streaming_session": True, "max_running_requests": 2048}
    return {
        "events": CROWDS[kind](count),
        "sim": {"model": "full", "tree_core": core},
        "config": config,
    }


def growth_of(side: Side, kind: str, core: str = "python") -> str:
    few = min((side.run(crowd(kind, 200, core)) for _ in range(2)), key=lambda run: run["own_s"])
    many = side.run(crowd(kind, 2000, core))
    own, whole = (many[key] / few[key] for key in ("own_s", "run_s"))
    over = "" if "steps" in many else "over "
    return f"{over}{many['own_s']:.1f} | {over}{own:.0f} | {over}{whole:.0f}"


def growth(first: Path, backend: str) -> None:
    print("For each side: seconds outside the engine at 2,000; ratio to 200; that with the engine.")
    with sides(first, backend) as both:
        for kind in ("requests", "nodes", "sessions", "tokens"):
            if (kind, backend) != ("sessions", "vllm"):
                figures = " | ".join(growth_of(side, kind) for side in both)
                print(f"| {backend} | {kind} | {figures} |", flush=True)
        if backend == "sglang":
            print(f"| sglang | nodes, Rust core | {growth_of(both[0], 'nodes', 'rust')} |")


def main(parts: list[str]) -> None:
    if unknown := set(parts) - {"cost", *RELEASES}:
        sys.exit(f"there is no part {unknown.pop()}.\n{__doc__}")
    with tempfile.TemporaryDirectory() as scratch:
        first_release.unpack(first := Path(scratch) / "first")
        for part in parts or ["cost", *RELEASES]:
            cost(first) if part == "cost" else growth(first, part)


if __name__ == "__main__":
    main(sys.argv[1:])
