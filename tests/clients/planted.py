"""Runs with one of the benchmark's faults in place. A worker imports them from here."""

import tomllib
from pathlib import Path

from editing import planted

from slotsim.backend.edits import Edit
from slotsim.sim.runner import execute

_FILE = Path(__file__).resolve().parents[2] / "benchmarks/features/clients.toml"
FAULTS = {fault["name"]: fault["edit"] for fault in tomllib.loads(_FILE.read_text())["fault"]}


def run_with(fault, scenario, engine):
    with planted([Edit(**edit) for edit in FAULTS[fault]]):
        return execute(scenario, engine)
