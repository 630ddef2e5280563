"""How often the edited function is among the suspects of a planted fault, with no base.

    python benchmarks/suspects/measure.py [tuning|held-out]...
    python benchmarks/suspects/measure.py --first-release

The first release names one function for a finding, so that is its only suspect.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from faults import Fault, planted, read_faults

from slotsim.backend.protocol import Target
from slotsim.scenarios.reader import parse
from slotsim.sim.blame import examine
from slotsim.sim.results import Finding

sys.path.append(str(Path(__file__).resolve().parents[1]))
import first_release

TARGET = Target(backend="sglang", engine="1.0.1")
HALVES = ("tuning", "held-out")


def rank_of(fault: Fault, finding: Finding) -> int | None:
    file = f"{fault.edits[0].file}:"
    is_right = [s.function == fault.function and s.site.startswith(file) for s in finding.suspects]
    return is_right.index(True) + 1 if any(is_right) else None


def measure(half: str) -> None:
    from msgspec.structs import replace

    from slotsim.backend.loading import load
    from slotsim.sim.blame.suspects import suspects_of
    from slotsim.sim.novelty.causes import have_one_cause

    engine, found, seconds = load(TARGET), dict[Fault, Finding](), []
    faults = read_faults(half)
    for fault in faults:
        scenario = parse(fault.witness, fault.name).scenario
        with planted(fault.edits):
            result, started = examine(engine, scenario), time.process_time()
            suspects = suspects_of(TARGET, scenario, result, engine) if result.findings else ()
        if not result.findings:
            print(f"{fault.name}: its witness passes, which counts as a miss")
            continue
        seconds.append(time.process_time() - started)
        found[fault] = replace(result.findings[0], suspects=suspects)
        words = [f"{each.function}{'!' * each.responsible}" for each in suspects[:3]]
        print(fault.name, fault.function, rank_of(fault, found[fault]), words, flush=True)
    ranks = {fault: rank_of(fault, finding) or sys.maxsize for fault, finding in found.items()}
    print(f"| {half} | faults | first | among the first three |\n|---|---|---|---|")
    for kind in (*sorted({fault.kind for fault in faults}), "all"):
        some = [ranks.get(each, sys.maxsize) for each in faults if kind in (each.kind, "all")]
        print(f"| {kind} | {len(some)} | {some.count(1)} | {sum(rank <= 3 for rank in some)} |")
    sure = [ranks[f] == 1 for f, each in found.items() if any(s.responsible for s in each.suspects)]
    print(f"called responsible: {len(sure)}, rightly {sum(sure)}")
    print(f"processor seconds for one finding: median {sorted(seconds)[len(seconds) // 2]:.1f}")
    pairs = [
        (found[a], found[b])
        for a, b in itertools.combinations(found, 2)
        if a.function != b.function
    ]
    alike = sum(one.cause == other.cause for one, other in pairs)
    merged = sum(have_one_cause(*pair) for pair in pairs)
    print(f"of {len(pairs)} pairs, {alike} have the same four keys and {merged} are grouped")


def measure_function() -> None:
    """Run with the first release on the path."""
    from slotsim.backend import targets

    engine = targets.load(TARGET)  # type: ignore[attr-defined]
    for half in HALVES:
        named = []
        for fault in read_faults(half):
            with planted(fault.edits):
                findings = examine(engine, parse(fault.witness, fault.name).scenario).findings
            named.append(findings[0].function == fault.function if findings else None)
        print(
            f"{half}: right for {named.count(True)} of {len(named)}, {named.count(None)} not caught"
        )


def main(*arguments: str) -> None:
    if arguments == ("--first-release",):
        with tempfile.TemporaryDirectory() as scratch:
            first_release.unpack(folder := Path(scratch) / "first")
            environment = {**os.environ, "PYTHONPATH": str(folder)}
            subprocess.run([sys.executable, __file__, "--function"], env=environment, check=True)
    elif arguments == ("--function",):
        measure_function()
    else:
        for half in arguments or HALVES:
            measure(half)


if __name__ == "__main__":
    main(*sys.argv[1:])
