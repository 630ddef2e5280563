"""Runs with one of the benchmark's faults in place. A worker imports them from here."""

import tomllib
from pathlib import Path

from slotsim.backend import edits
from slotsim.sim.runner import execute

_FILE = Path(__file__).resolve().parents[2] / "benchmarks/features/clients.toml"
FAULTS = {fault["name"]: fault["edit"] for fault in tomllib.loads(_FILE.read_text())["fault"]}


def run_with(fault, scenario, engine):
    swaps = edits.swaps_for([edits.Edit(**edit) for edit in FAULTS[fault]])
    assert swaps
    with edits.swapped(swaps):
        return execute(scenario, engine)
