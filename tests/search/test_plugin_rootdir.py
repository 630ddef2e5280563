"""The plugin finds a project as pytest does, wherever it is started and wherever a test goes."""

import os
import subprocess
import sys

import pytest

KNOWN = '[tool.slotsim]\nknown = [{ kind = "leak" }]\n[tool.pytest.ini_options]\n'
TEST = """import slotsim

def test_here():
    slotsim.check("refusal-leak")

def test_elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    slotsim.check("refusal-leak")
"""


def run_pytest(folder, *arguments, **variables):
    command = [sys.executable, "-m", "pytest", "-p", "no:xdist", *map(str, arguments)]
    environment = os.environ | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture
def project(tmp_path):
    for name, table in (("project", KNOWN), ("other", "[tool.slotsim]\n[tool.pytest.ini_options]")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "pyproject.toml").write_text(table)
    (tmp_path / "project" / "test_it.py").write_text(TEST)
    return tmp_path / "project"


def test_the_table_is_found_from_the_rootdir(project):
    assert "2 passed" in run_pytest(project.with_name("other"), project).stdout
    (project / "pyproject.toml").write_text("[tool.pytest.ini_options]")
    assert "2 failed" in run_pytest(project).stdout


@pytest.mark.parametrize("is_typed", [True, False])
def test_a_path_after_one_of_our_options_does_not_move_the_rootdir(project, is_typed):
    option = ("--slotsim-engine", "../other")
    with (project.with_name("other") / "pyproject.toml").open("a") as settings:
        settings.write('\naddopts = "--only-they-know-this"')
    added = {} if is_typed else {"PYTEST_ADDOPTS": " ".join(option)}
    done = run_pytest(project, "--collect-only", *option * is_typed, **added)
    assert f"rootdir: {project}\n" in done.stdout and done.stdout.count("rootdir:") == 1
    assert done.returncode == 0 and "Warning" not in done.stdout + done.stderr
