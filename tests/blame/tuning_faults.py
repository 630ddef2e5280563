"""The suspects for a fault of the benchmark's tuning set. This runs in SGLang's worker."""

import sys
from pathlib import Path

from sglang_backend import planted

from slotsim.scenarios.reader import parse
from slotsim.sim.blame import examine
from slotsim.sim.blame.suspects import suspects_of

ROOT = Path(__file__).resolve().parents[2]


def suspects_with(name, engine):
    sys.path.append(str(ROOT / "benchmarks" / "suspects"))
    import faults

    (fault,) = (each for each in faults.read_faults("tuning") if each.name == name)
    scenario = parse(fault.witness, name).scenario
    assert not examine(engine, scenario).findings
    with faults.planted(fault.edits):
        result = examine(engine, scenario)
        return fault.function, suspects_of(planted.NEWEST, scenario, result, engine)
