"""What one mutant of SGLang costs: `slotsim mutate`, against a fresh pytest process for each.

    python benchmarks/mutate_sglang.py

Both run one pytest test, which checks the lazy-donation-starved specimen on SGLang 0.5.23. The
fresh process gets an unmutated engine, so it is not even charged for writing the mutant.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from slotsim.backend.protocol import Target
from slotsim.scenarios.reader import read_one
from slotsim.sim.mutation.campaign import Options, mutate
from slotsim.sim.mutation.fix import from_targets
from slotsim.sim.mutation.suite import Suite

RELEASE = "0.5.23"
SPECIMEN = "lazy-donation-starved"
FUNCTION = "sglang.srt.mem_cache.unified_cache.components.mamba:MambaComponent._alloc_mamba_slot"
TEST = f"import slotsim\n\ndef test_it():\n    slotsim.check({SPECIMEN!r}, engine={RELEASE!r})\n"


def fresh_pytest_seconds() -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "pytest", "test_it.py"], check=True, capture_output=True)
    return time.perf_counter() - started


def measure(name: str, suite: Suite) -> None:
    """The fresh processes run in among the mutants, so that both meet the same load."""
    fresh: list[float] = []
    stages: dict[str, float] = {}

    def progress(stage: str, done: int, total: int) -> None:
        stages.setdefault(stage, time.perf_counter())
        if stage == "mutants" and done in (total // 4, 3 * total // 4):
            fresh.append(fresh_pytest_seconds())

    report = mutate(from_targets([FUNCTION], RELEASE), suite, Options(hunt_seconds=0), progress)
    if report.control_verdict != "pass" or not any(row.caught for row in report.rows):
        sys.exit("the control is red, or no mutant was killed")
    # One mutant finishes unseen beside each fresh process.
    count = sum(bool(row.cells) for row in report.rows) - len(fresh)
    each = (time.perf_counter() - stages["mutants"] - sum(fresh)) / count
    overall, baseline = (report.seconds - sum(fresh)) / count, statistics.mean(fresh)
    print(
        f"{name:16} {each:.2f} s a mutant against {baseline:.1f} s: {baseline / each:.1f}x "
        f"({baseline / overall:.1f}x with start-up and the control, over {count} mutants)"
    )


def main() -> None:
    target = Target(backend="sglang", engine=RELEASE)
    Path("test_it.py").write_text(TEST)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # It would slow only the fresh processes.
    measure("mutate --tests", Suite(target=target, pytest_arguments=("test_it.py",)))
    measure("mutate SCENARIO", Suite(target=target, sources=(read_one(SPECIMEN),)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
