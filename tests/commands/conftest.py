import os
import shlex
import subprocess
import sys

import pytest

import slotsim

CLEAN = 'events = [{ do = "submit", id = "a", prompt = "7*9", generate = 2 }]\n'
LOG = "on_idle [mamba] total=20, available=3, evictable=16, leaked_mamba_pages={5}\n"


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "clean.toml").write_text(CLEAN)
    (tmp_path / "leak.toml").write_text(slotsim.dumps(slotsim.load("refusal-leak")))
    (tmp_path / "server.log").write_text(LOG)


@pytest.fixture
def shell(tmp_path):
    """Run a line of bash in the scratch folder. A pipe's exit code is its first failure's."""

    def run(line, **variables):
        python = shlex.quote(sys.executable)
        names = (
            f'slotsim() {{ {python} -m slotsim "$@"; }}; pytest() {{ {python} -m pytest "$@"; }}'
        )
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", f"{names}; {line}"],
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert "Traceback (most" not in done.stderr and "SLOTSIM_DEBUG" not in done.stderr, done
        return done

    return run
