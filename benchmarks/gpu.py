"""Run all that needs a GPU, within ten minutes, and write one result file. `make gpu` calls this.

It needs no installed slotsim and no network: what is missing is installed from wheels/ into a
scratch folder. This file imports only the standard library for that reason.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NoReturn

ROOT = Path(__file__).resolve().parents[1]
CHECKS_END_S = 450
BENCHMARK_END_S = 570
"""Both count from the start."""

DESCRIBE_MACHINE = """
import json, platform, torch
card = torch.cuda.get_device_name() if torch.cuda.is_available() else None
print(json.dumps({"gpu": card, "torch": torch.__version__, "python": platform.python_version()}))
"""


def refuse(remedy: str) -> NoReturn:
    print(f"error: {remedy}", file=sys.stderr)
    sys.exit(2)


def describe_machine() -> dict[str, Any]:
    done = subprocess.run([sys.executable, "-c", DESCRIBE_MACHINE], capture_output=True, text=True)
    if done.returncode:
        refuse(f"{sys.executable} cannot import torch: run make setup, or install torch 2.11+.")
    return json.loads(done.stdout.splitlines()[-1])


def install_wheels(site: Path) -> None:
    wheels = sorted((ROOT / "wheels").glob("*.whl"))
    if not wheels:
        refuse("slotsim's dependencies are missing: run make setup, or bring `make wheels` along.")
    flags = ["--quiet", "--no-index", "--no-deps", "--no-compile", "--no-cache-dir"]
    command = [sys.executable, "-m", "pip", "install", *flags, "--target", site, *wheels]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        refuse(f"cannot install wheels/ ({cause}): run make wheels WHEEL_PYTHON=<this version>.")


class Part:
    """Some checks in a process of their own, which a hang or a CUDA error ends alone."""

    def __init__(self, name: str, arguments: list[str], scratch: Path) -> None:
        self.name = name
        self.results = scratch / f"{name}.jsonl"
        self.results.touch()
        script = Path(__file__).with_name("gpu_checks.py")
        paths = [str(ROOT), str(scratch / "site"), os.environ.get("PYTHONPATH", "")]
        self.process = subprocess.Popen(
            [sys.executable, script, name, self.results, *arguments],
            env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(paths)},
        )

    def finish(self, deadline: float) -> list[dict[str, Any]]:
        """The checks that it got through, and a failed one if it did not reach its end."""
        try:
            code = self.process.wait(max(deadline - time.monotonic(), 0))
            trouble = f"its process ended with status {code}" if code else None
        except subprocess.TimeoutExpired:
            trouble = "it ran out of time"
        finally:
            self.process.kill()
        checks = [json.loads(line) for line in self.results.read_text().splitlines()]
        return checks + (
            [{"name": self.name, "summary": "", "problems": [trouble]}] * bool(trouble)
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path(".slotsim/gpu.json"), metavar="FILE")
    parser.add_argument(
        "--engine", metavar="VERSION|PATH|none", help="default: SGLang from wheels/, or else 1.0.1"
    )
    parser.add_argument("--dry-run", action="store_true", help="a short rehearsal on the CPU")
    return parser.parse_args()


def run_parts(options: argparse.Namespace, scratch: Path, started: float) -> list[dict[str, Any]]:
    site = scratch / "site"
    if importlib.util.find_spec("simpy") is None:
        install_wheels(site)
    engine = options.engine or (str(site) if (site / "sglang").is_dir() else "1.0.1")
    arguments = ["cpu" if options.dry_run else "cuda", engine]
    names = ["torch", "sanitizer"] + ["sglang"] * (engine != "none")
    parts = [Part(name, arguments, scratch) for name in names]
    checks = [check for part in parts for check in part.finish(started + CHECKS_END_S)]
    # It is timed, so it has the machine to itself.
    return checks + Part("benchmark", arguments, scratch).finish(started + BENCHMARK_END_S)


def main() -> int:
    started, options = time.monotonic(), parse_options()
    machine = describe_machine()
    if not options.dry_run and machine["gpu"] is None:
        refuse("torch sees no GPU: use a machine with one, or try make gpu GPU_FLAGS=--dry-run")
    try:
        options.out.parent.mkdir(parents=True, exist_ok=True)
        options.out.touch()
    except OSError as error:
        refuse(f"cannot write {options.out}: {error.strerror}.")
    with tempfile.TemporaryDirectory(prefix="slotsim-gpu-") as scratch:
        checks = run_parts(options, Path(scratch), started)
    failed = any(check["problems"] for check in checks)
    result = {
        "format": 1,
        "verdict": "fail" if failed else "pass",
        "device": "cpu" if options.dry_run else "cuda",
        **machine,
        "seconds": round(time.monotonic() - started, 1),
        "checks": checks,
    }
    options.out.write_text(json.dumps(result, indent=2) + "\n")
    for check in checks:
        print(f"{'FAIL' if check['problems'] else 'pass'}  {check['name']}: {check['summary']}")
        for problem in check["problems"][:10]:
            print(f"        {problem}")
    where = (
        "the CPU (a dry run, which shows nothing of CUDA)" if options.dry_run else machine["gpu"]
    )
    print(f"{result['verdict']} on {where} in {result['seconds']:.0f} s. Wrote {options.out}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
