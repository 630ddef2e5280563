"""The benchmark of the search plants what it says, credits the right fault, and keeps its split."""

import ast
import hashlib
import importlib
import tomllib
from pathlib import Path

import pytest

from slotsim.backend import probes
from slotsim.backend.registry import record_named
from slotsim.backend.releases import locate

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "search"
SOURCE = """
def finish(pool, slots):
    if slots:
        for slot in slots:
            pool.free(slot)
    else:
        pool.note("none")
"""


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARK)
    return importlib.import_module


class Pool(list):
    free = note = list.append


@pytest.mark.parametrize("probed", [(), (3, 5)])
@pytest.mark.parametrize(
    ("on", "calls"),
    [
        ("", [7]),
        ("drop pool.py:5", []),
        ("repeat pool.py:5", [7, 7]),
        ("flip pool.py:3", ["none"]),
    ],
)
def test_a_switch_makes_its_fault_and_no_other(module, tmp_path, on, calls, probed):
    (tmp_path / "pool.py").write_text(SOURCE)
    faults = list(module("catalogue").made_in(tmp_path, "pool.py"))
    tree = module("switches").switched(probes.plant(ast.parse(SOURCE), "pool.py", probed), faults)
    namespace, pool = {"__fault__": lambda name: name == on}, Pool()
    exec(compile(tree, "pool.py", "exec"), namespace)
    namespace["finish"](pool, [7])
    probes.take()
    assert len(faults) == 3
    assert pool == calls


def sifted(module, names, outcome, run_count=6, usual=frozenset()):
    """`outcome` gives the findings and the faults that were reached, from the run and those on."""
    sifting, attempts = module("sifting"), []
    fates = {name: sifting.Fate() for name in names}

    def attempt(run, on):
        attempts.append(on)
        return tuple(map(frozenset, outcome(run.seconds, on)))

    for number in range(run_count):
        sifting.sift(number, sifting.Run(number, "", frozenset(names), usual), fates, attempt, None)
    return {name: fate.last_run for name, fate in fates.items() if fate.finding}, attempts


def test_each_fault_is_found_in_the_first_run_that_shows_it_with_few_runs(module):
    names = [f"drop {number}" for number in range(16)]
    shows_from = {"drop 0": 0, "drop 5": 3, "drop 6": 3, "drop 9": 17}

    def outcome(run, on):
        return ["leak"] * any(shows_from.get(name, 99) <= run for name in on), names

    found, attempts = sifted(module, names, outcome, run_count=20)
    assert found == shows_from
    assert len(attempts) < 20 * 16 / 5


def test_a_fault_that_another_hides_is_still_tried(module):
    def outcome(run, on):
        if "flip outer" in on:
            return [], ["flip outer"]
        return ["leak"] * (run == 2), ["flip outer", "flip inner"]

    assert sifted(module, ["flip outer", "flip inner"], outcome)[0] == {"flip inner": 2}


def test_what_only_two_faults_together_break_is_credited_to_neither(module):
    names = ["drop a", "drop b"]
    assert sifted(module, names, lambda _, on: (["leak"] * (len(on) == 2), names))[0] == {}


@pytest.mark.parametrize(("finding", "found"), [("stall", {}), ("error", {}), ("leak", {"a": 0})])
def test_neither_a_finding_of_the_clean_run_nor_our_own_error_counts(module, finding, found):
    usual = frozenset({"stall"})
    assert sifted(module, ["a"], lambda *_: ([finding], ["a"]), usual=usual)[0] == found


@pytest.mark.sglang
@pytest.mark.slow
def test_the_split_is_as_it_was_made_and_each_label_names_a_fault(module):
    faults = module("catalogue").faults_of(locate(record_named("sglang"), "1.0.1") / "sglang/srt")
    split = sorted((fault.name, fault.half) for fault in faults)
    assert hashlib.sha256(repr(split).encode()).hexdigest()[:12] == "686ea6dc1a2f"
    labels = tomllib.loads((BENCHMARK / "survivors.toml").read_text())
    names = [name for groups in labels.values() for group in groups for name in group["faults"]]
    assert sorted(names) == [name for name, _ in split if name in names]
