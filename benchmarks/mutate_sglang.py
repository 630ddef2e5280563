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
from slotsim.scenarios.reader import read_all
from slotsim.sim.mutation.campaign import Options, mutate
from slotsim.sim.mutation.fix import from_targets
from slotsim.sim.mutation.suite import Suite

RELEASE = "0.5.23"
SPECIMEN = "lazy-donation-starved"
FUNCTION = "sglang.srt.mem_cache.unified_cache.components.mamba:MambaComponent._alloc_mamba_slot"
TEST = f"import slotsim\n\ndef test_it():\n    slotsim.check({SPECIMEN!r}, engine={RELEASE!r})\n"
FRESH_RUNS = 3


def fresh_pytest_seconds() -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "pytest", "test_it.py"], check=True, capture_output=True)
    return time.perf_counter() - started


def mutate_seconds(suite: Suite) -> tuple[float, float, int]:
    """For each mutant that ran: without the start and the control, then with them."""
    stages: dict[str, float] = {}

    def progress(stage: str, done: int, total: int) -> None:
        stages.setdefault(stage, time.perf_counter())

    report = mutate(from_targets([FUNCTION], RELEASE), suite, Options(hunt_seconds=0), progress)
    ran = sum(bool(row.cells) for row in report.rows)
    if report.control_verdict != "pass" or not any(row.caught for row in report.rows):
        sys.exit("the control is red, or no mutant was killed")
    return (time.perf_counter() - stages["mutants"]) / ran, report.seconds / ran, ran


def main() -> None:
    target = Target(backend="sglang", engine=RELEASE)
    Path("test_it.py").write_text(TEST)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # It would slow only the fresh processes.
    fresh_pytest_seconds()  # This fetches the release and writes its bytecode.
    fresh = statistics.median(fresh_pytest_seconds() for _ in range(FRESH_RUNS))
    print(f"fresh pytest process  {fresh:5.2f} s each (median of {FRESH_RUNS})")
    suites = {
        "mutate --tests": Suite(target=target, pytest_arguments=("test_it.py",)),
        "mutate SCENARIO": Suite(target=target, sources=tuple(read_all([SPECIMEN]))),
    }
    for name, suite in suites.items():
        each, overall, count = mutate_seconds(suite)
        print(
            f"{name:21} {each:5.2f} s each of {count}, {fresh / each:.1f}x; "
            f"with start-up and control {overall:.2f} s, {fresh / overall:.1f}x"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
