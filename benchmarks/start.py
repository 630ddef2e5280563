"""How much processor time `slotsim run` takes on SGLang 1.0.1, against the first release.

    python benchmarks/start.py [REPEATS]

Each version has a cache folder of its own, which begins as a fetch leaves it, and one run that is
not counted. The versions then take turns. Under --watch, a file of a copy of the release is edited.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import first_release
from processor_time import adopt_orphans, of_children_s

from slotsim.backend.registry import record_named
from slotsim.backend.releases import locate

RELEASE = "1.0.1"
RUN = [sys.executable, "-P", "-m", "slotsim", "run", "lazy-donation-starved", "--engine"]
NO_BYTECODE = shutil.ignore_patterns("__pycache__")


def settled_s() -> float:
    time.sleep(0.5)  # Workers that were killed take a moment to go.
    return of_children_s()


def run_s(environment: dict[str, str], folder: Path) -> float:
    before = settled_s()
    subprocess.run([*RUN, RELEASE], env=environment, cwd=folder, check=True, capture_output=True)
    return settled_s() - before


def wait_for_a_pass(watch: subprocess.Popen[str]) -> float:
    said = ""
    while "Waiting for an edit" not in said:
        said += (line := watch.stdout.readline())
        assert line, said
    assert "pass  lazy-donation-starved" in said, said
    return settled_s()


def measure(folder: Path, repeats: int, *, writes_bytecode: bool) -> dict[str, list[float]]:
    fetched = locate(record_named("sglang"), RELEASE)
    first_release.unpack(folder / "first")
    shutil.copytree(first_release.CHECKOUT / "slotsim", folder / "now/slotsim", ignore=NO_BYTECODE)
    shutil.copytree(fetched, folder / "checkout", ignore=NO_BYTECODE)
    environments = {}
    for name in ("first", "now"):
        cache = folder / f"{name}-cache"
        shutil.copytree(fetched, cache.joinpath(*fetched.parts[-3:]), ignore=NO_BYTECODE)
        environments[name] = os.environ | {
            "PYTHONPATH": str(folder / name),
            "SLOTSIM_CACHE": str(cache),
            "PYTHONDONTWRITEBYTECODE": "" if writes_bytecode else "1",
        }
    seconds = defaultdict(list)
    for name, environment in environments.items():
        seconds[f"{name}, its first run"].append(run_s(environment, folder))
    with subprocess.Popen(
        [*RUN, str(folder / "checkout"), "--watch"],
        env=environments["now"],
        cwd=folder,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as watch:
        try:
            wait_for_a_pass(watch)
            for _ in range(repeats):
                for name, environment in environments.items():
                    seconds[name].append(run_s(environment, folder))
                before = settled_s()
                with (folder / "checkout/sglang/srt/managers/scheduler.py").open("a") as file:
                    file.write("EDITED = True\n")
                seconds["now, a rerun under --watch"].append(wait_for_a_pass(watch) - before)
        finally:
            watch.terminate()
    return seconds


def main(repeats: int = 3) -> None:
    adopt_orphans()
    for writes_bytecode in (True, False):
        print(f"PYTHONDONTWRITEBYTECODE {'unset' if writes_bytecode else 'set'}")
        with tempfile.TemporaryDirectory() as folder:
            seconds = measure(Path(folder), repeats, writes_bytecode=writes_bytecode)
        baseline = statistics.median(seconds["first"])
        for name, each in sorted(seconds.items()):
            middle = statistics.median(each)
            spread = f"{min(each):.1f} to {max(each):.1f}"
            print(f"  {name:28} {middle:5.1f} s  {middle / baseline:.2f}  ({spread})", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
