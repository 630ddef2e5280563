import json
import os
import subprocess
import sys
from unittest import mock

import hypothesis
import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")

pytest_plugins = ["pytester"]

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def keep_every_release_imported():
    """Many files go through all the releases, and each would import them again."""
    with mock.patch("slotsim.sim.workers.kept.KEPT_HOSTS", 9):
        yield


class Finished(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture
def cli(tmp_path):
    """Run the real command line in a scratch folder. It may never show a traceback."""

    def run(*arguments, env=None, input=None, cwd=tmp_path):
        done = subprocess.run(
            [sys.executable, "-m", "slotsim", *map(str, arguments)],
            cwd=cwd,
            env=os.environ | (env or {}),
            input=input,
            capture_output=True,
            text=True,
            timeout=540,
        )
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        return Finished(done.args, done.returncode, done.stdout, done.stderr)

    return run
