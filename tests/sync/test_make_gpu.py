"""`make gpu`'s script, rehearsed on the CPU, and the workers that it needs on a GPU."""

import json
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

import pytest

from slotsim.backend.protocol import Target
from slotsim.errors import SlotsimError
from slotsim.sim.workers.local import LocalWorkers
from slotsim.sim.workers.protocol import Job, in_order

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "gpu.py"
SANITIZED = {
    f"{model}, {case} the fault": races
    for model in ("full", "mamba")
    for case, races in (("with", [["forward", "load"]]), ("without", []))
}


def run_script(folder, *flags):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, SCRIPT, *flags]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_without_a_gpu_it_gives_a_remedy_in_one_line(tmp_path):
    done = run_script(tmp_path)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert "--dry-run" in line


@pytest.mark.slow
def test_a_dry_run_passes_and_its_one_file_says_that_it_ran_on_the_cpu(tmp_path):
    done = run_script(tmp_path, "--dry-run", "--engine", "none", "--out", "result.json")
    assert done.returncode == 0, done.stdout + done.stderr
    (path,) = tmp_path.iterdir()
    result = json.loads(path.read_text())
    checks = {check["name"]: check for check in result["checks"]}
    assert (result["verdict"], result["device"], result["gpu"]) == ("pass", "cpu", None)
    names = [
        "specimens",
        "single calls",
        "host-sync",
        "fuzz",
        "large pools",
        "sanitizer",
        "benchmark",
    ]
    assert list(checks) == names
    assert checks["sanitizer"]["races"] == SANITIZED
    assert checks["host-sync"]["predicted"]


@pytest.mark.cuda
def test_torchs_sanitizer_sees_the_predicted_race_on_a_gpu_and_none_without_the_fault(tmp_path):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")
    part = runpy.run_path(str(SCRIPT))["Part"]("sanitizer", ["cuda", "none"], tmp_path)
    (check,) = part.finish(time.monotonic() + 300)
    assert (check["problems"], check["races"]) == ([], SANITIZED)


def test_a_part_that_runs_out_of_time_is_a_failure(tmp_path):
    part = runpy.run_path(str(SCRIPT))["Part"]("torch", ["cpu", "none"], tmp_path)
    assert [check["problems"] for check in part.finish(time.monotonic())] == [
        ["it ran out of time"]
    ]


def test_for_cuda_each_worker_imports_the_engine_itself(tmp_path):
    """CUDA does not survive a fork. The engine here only notes who imports it."""
    engine = tmp_path / "engine.py"
    engine.write_text(
        f"import os\nbuild = print\nprint(os.getpid(), file=open({f'{tmp_path}/pids'!r}, 'a'))"
    )
    with LocalWorkers(Target(backend=f"{engine}:build", device="cuda"), 3) as workers:
        answers = list(in_order(workers, [Job(bool, 30)] * 3))
    assert answers == [True] * 3
    assert len(set((tmp_path / "pids").read_text().split())) == 3
    with pytest.raises(SlotsimError, match="cannot load"):
        LocalWorkers(Target(backend=f"{engine}:missing", device="cuda"))
