"""The five packages install under one name, from a wheel and from git."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("scenarios", "invariants", "backend", "sim", "reports")


def call(*command, cwd, **options):
    return subprocess.run(
        list(map(str, command)), cwd=cwd, capture_output=True, text=True, **options
    )


@pytest.fixture
def checkout(tmp_path):
    copy = tmp_path / "checkout"
    for name in (*PACKAGES, "slotsim"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=ignore)
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


def from_a_wheel(checkout):
    call(sys.executable, "-m", "build", "--no-isolation", cwd=checkout, check=True)
    return next((checkout / "dist").glob("*.whl"))


def from_git(checkout):
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in (("init",), ("add", "."), (*author, "commit", "-m", "All")):
        call("git", *arguments, cwd=checkout, check=True)
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize("requirement", [from_a_wheel, from_git])
def test_specimens_work_outside_the_checkout(checkout, tmp_path, requirement):
    site = tmp_path / "site"
    install = ("install", "--no-deps", "--no-build-isolation", "--no-compile", "--target", site)
    call(sys.executable, "-m", "pip", *install, requirement(checkout), cwd=tmp_path, check=True)
    shutil.rmtree(checkout)
    assert not any((site / name).exists() for name in PACKAGES)

    def python(*arguments):
        env = os.environ | {"PYTHONPATH": str(site)}
        return call(sys.executable, *arguments, cwd=tmp_path, env=env, check=True).stdout

    assert python("-c", "import slotsim.sim; print(slotsim.sim.__file__)").startswith(str(site))
    shipped = {path.parent.name for path in site.glob("slotsim/backend/*/corpus.json")}
    assert shipped == {"sglang", "vllm"}
    flags = ("--backend", "reference", "--json", "--html", "page.html")
    specimens = json.loads(python("-m", "slotsim", "specimens", *flags))["specimens"]
    assert len(specimens) >= 15 and all(specimen["ok"] for specimen in specimens)
    replayed = [specimen for specimen in specimens if not specimen["skipped"]]
    assert replayed[0]["findings"][0]["site"].startswith("backend/builtin/")


def test_links_checked_out_as_text_stop_the_build_with_a_remedy(checkout):
    (checkout / "slotsim" / "sim").unlink()
    (checkout / "slotsim" / "sim").write_text("../sim")
    done = call(sys.executable, "-m", "build", "--no-isolation", "--wheel", cwd=checkout)
    assert done.returncode != 0
    assert "core.symlinks=true" in done.stdout + done.stderr
