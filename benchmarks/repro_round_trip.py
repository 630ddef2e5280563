"""Let SGLang write its own log while it fails, and time `slotsim repro` on that log alone.

    python benchmarks/repro_round_trip.py [SEEDS]

The times cover the whole command: SGLang's import, the search, shrinking and confirmation.
"""

import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PLANTED = Path(__file__).resolve().parents[1] / "tests" / "logs" / "planted_leak.py"
CASES = {
    "0.5.22, Can not alloc mamba cache": ("lazy-donation-starved", ["--engine", "0.5.22"]),
    "1.0.1, a planted leak": ("twins.toml", ["--engine", "1.0.1", "--plugin", f"{PLANTED}:plant"]),
}


def slotsim(folder: Path, *arguments: str, **variables: str) -> str:
    command = [sys.executable, "-m", "slotsim", *arguments]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    if done.returncode == 2:
        sys.exit(done.stderr)
    return done.stdout


def measure(folder: Path, flags: list[str], seed: int) -> str:
    started = time.perf_counter()
    output = slotsim(folder, "repro", "server.log", *flags, "--seed", str(seed), "--json")
    report, seconds = json.loads(output), time.perf_counter() - started
    outcome = "not reproduced"
    for finding in report["findings"][:1]:
        outcome = (
            f"{finding['events']} events, confirmed: {finding['confirmed']}, {finding['site']}"
        )
    return f"seed {seed}: {seconds:5.1f} s, {report['runs']:3} runs, {outcome}"


if __name__ == "__main__":
    for name, (scenario, flags) in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "twins.toml").write_text(runpy.run_path(str(PLANTED))["TRAFFIC"])
            slotsim(folder, "run", scenario, *flags, SLOTSIM_ENGINE_LOG=str(folder / "server.log"))
            for seed in range(int(sys.argv[1]) if len(sys.argv) > 1 else 3):
                print(f"{name:<35}{measure(folder, flags, seed)}", flush=True)
