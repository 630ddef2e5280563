"""How often the edited function is among the suspects of a planted fault, with no base.

    python benchmarks/suspects/measure.py [--first-release] [tuning|held-out]...

The first release names one function for a finding, so that is its only suspect.
"""

import gc
import itertools
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import tomli_w
from faults import Fault, edited_function, planted, read_faults

from slotsim.backend.protocol import Engine, Target
from slotsim.errors import SlotsimError
from slotsim.scenarios.reader import parse
from slotsim.scenarios.settings import Sim
from slotsim.sim.blame import examine
from slotsim.sim.results import Finding

sys.path.append(str(Path(__file__).resolve().parents[1]))
import first_release

TARGET = Target(backend="sglang", engine="1.0.1")
HALVES = ("tuning", "held-out")


def rank_of(fault: Fault, finding: Finding) -> int | None:
    """A function of the same name in another class of the file does not count."""
    sites = {f"{fault.edits[0].file}:{line}" for line in edited_function(fault)}
    is_right = [each.site in sites for each in finding.suspects]
    return is_right.index(True) + 1 if any(is_right) else None


def measure(half: str) -> None:
    from msgspec.structs import replace

    from slotsim.backend.loading import load
    from slotsim.sim.blame.suspects import suspects_of
    from slotsim.sim.novelty.causes import have_one_cause

    engine, found, seconds = load(TARGET), dict[Fault, Finding](), []
    faults = read_faults(half)
    for fault in faults:
        gc.freeze()  # SGLang collects at each start, and would go through all that we have kept.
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
    merged = [pair for pair in pairs if have_one_cause(*pair)]
    print(f"of {len(pairs)} pairs, {alike} have the same four keys and {len(merged)} are grouped")
    for pair in merged:
        print(" ", [(each.kind, [one.function for one in each.suspects[:1]]) for each in pair])


def findings_of(fault: Fault, engine: Engine) -> tuple[Finding, ...]:
    """A scenario spells out every setting, so those that the first release lacks are left out."""
    tables = tomllib.loads(fault.witness)
    tables["sim"] = {k: v for k, v in tables["sim"].items() if k in Sim.__struct_fields__}
    tables.pop("expect", None)
    try:
        return examine(engine, parse(tomli_w.dumps(tables), fault.name).scenario).findings
    except SlotsimError as error:
        print(f"{fault.name}: cannot run: {error}")
        return ()


def measure_function(halves: tuple[str, ...]) -> None:
    """Run with the first release on the path."""
    from slotsim.backend import targets

    engine = targets.load(TARGET)  # type: ignore[attr-defined]
    for half in halves:
        named = []
        for fault in read_faults(half):
            with planted(fault.edits):
                findings = findings_of(fault, engine)
            named.append(findings[0].function == fault.function if findings else None)
        print(
            f"{half}: right for {named.count(True)} of {len(named)}, {named.count(None)} not caught"
        )


def main(*arguments: str) -> None:
    if arguments[:1] == ("--first-release",):
        with tempfile.TemporaryDirectory() as scratch:
            first_release.unpack(folder := Path(scratch) / "first")
            environment = {**os.environ, "PYTHONPATH": str(folder)}
            command = [sys.executable, __file__, "--function", *arguments[1:]]
            subprocess.run(command, env=environment, check=True)
    elif arguments[:1] == ("--function",):
        measure_function(arguments[1:] or HALVES)
    else:
        for half in arguments or HALVES:
            measure(half)


if __name__ == "__main__":
    main(*sys.argv[1:])
