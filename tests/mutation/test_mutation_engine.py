"""Mutants of the built-in engine: those that the incidents' authors made by hand, and survivors."""

import difflib
from pathlib import Path

import pytest

import slotsim
from slotsim.backend.builtin import states
from slotsim.backend.protocol import Target
from slotsim.reports.console import plain_text
from slotsim.reports.mutation import show_report
from slotsim.scenarios.reader import read_one
from slotsim.sim.mutation import fix
from slotsim.sim.mutation.campaign import Options, mutate
from slotsim.sim.mutation.suite import Suite

OWNERSHIP = Path(__file__).parent / "ownership"
BETWEEN_CHUNKS = str(OWNERSHIP / "refusal-between-chunks.toml")
IN_SESSION = str(OWNERSHIP / "refusal-in-session.toml")
ACCEPTED, REFUSED = "ping-pong-keep-leak", "ping-pong-refused-leak"


@pytest.fixture(scope="module")
def report():
    functions = [
        "backend.builtin.states:States.release",
        "backend.builtin.states:ExtraBuffer.donate_finished",
        "backend.builtin.admission:Admission.give_back",
        "backend.builtin.donation:Donation.release_consumed_prefix",
    ]
    names = [ACCEPTED, REFUSED, "refusal-leak", "lazy-donation-starved", BETWEEN_CHUNKS, IN_SESSION]
    suite = Suite(target=Target(), sources=tuple(map(read_one, names)))
    return mutate(fix.from_targets(functions, None), suite, Options(hunt_seconds=0))


@pytest.mark.parametrize(
    ("words", "test", "kind", "owner"),
    [
        ("list(holding.ping_pong)[1:]", ACCEPTED, "leak", "mamba"),
        ("drop: self.pool.free(tracked)", REFUSED, "leak", "mamba"),
        ("always: not self.tree.offer_state(node, tracked)", ACCEPTED, "double-owner", "tree"),
        ("drop: drawn_by_this_admission", BETWEEN_CHUNKS, "double-owner", "request long"),
        ("drop: holding.session is None", IN_SESSION, "double-owner", "session chat"),
        ("return before: holding = request.holding", "refusal-leak", "leak", "mamba"),
        ("drop: self.cache.tree.unlock_state", "lazy-donation-starved", "crash", "Can not alloc"),
    ],
)
def test_a_hand_made_mutant_is_generated_and_killed(report, words, test, kind, owner):
    assert report.control_verdict == "pass"
    (row,) = (row for row in report.rows if words in row.mutant.change)
    (cell,) = (cell for cell in row.killers if cell.test == test)
    assert (row.outcome, cell.kind, cell.reached) == ("killed", kind, True)
    assert owner in cell.message


def test_the_accepted_donation_stays_green_without_the_give_back(report):
    (row,) = (row for row in report.rows if row.mutant.change.startswith("never: not self.tree"))
    assert [(cell.test, cell.kind) for cell in row.cells if cell.test in (ACCEPTED, REFUSED)] == [
        (ACCEPTED, None),
        (REFUSED, "leak"),
    ]
    lines = plain_text(show_report(report)).split("\n")
    line = next(line for line in lines if row.mutant.change in line)
    assert line.partition("killed")[2].split()[:2] == [".", "leak"]


def give_back_fix(tmp_path):
    """A patch, applied already, that brings in the give-back after a refused donation."""
    after = Path(states.__file__).read_text()
    fixed = "            self.pool.free(tracked)\n        self.release(holding)\n"
    before = after.replace(fixed, fixed.replace("self.pool.free(tracked)", "pass"))
    sides = (before.splitlines(True), after.splitlines(True))
    names = ("a/backend/builtin/states.py", "b/backend/builtin/states.py")
    (tmp_path / "fix.diff").write_text("".join(difflib.unified_diff(*sides, *names)))
    return "--diff=fix.diff"


@pytest.mark.slow
def test_fuzzing_alone_proves_a_fix(cli, tmp_path):
    held = ("--set=model=mamba", "--set=mamba_radix_cache_strategy=extra_buffer")
    done = cli("mutate", give_back_fix(tmp_path), "--runs=80", *held, "--json")
    assert (done.returncode, done.json["reverted"]) == (0, "fail")
    kinds = {each["operator"]: each["by"][0]["kind"] for each in done.json["mutants"]}
    assert kinds == {"drop-free": "leak", "free-twice": "double-free", "undo-hunk": "leak"}


@pytest.mark.slow
def test_a_survivor_gets_the_test_that_kills_it(cli, tmp_path):
    target = "--target=backend.builtin.admission:Admission.give_back"
    every = cli("mutate", "refusal-leak", target, "--hunt=0", "--json").json["mutants"]
    (number,) = (
        each["number"]
        for each in every
        if each["change"].endswith("session is None") and each["operator"] == "drop-term"
    )
    alone = (target, f"--shard={number}/{len(every)}", "--json")
    (note,) = cli("mutate", "refusal-leak", *alone, "--hunt=0.000001").json["notes"]
    assert f"found no test that catches #{number}." in note
    weak = cli("mutate", "refusal-leak", *alone, "--hunt=300")
    assert not weak.json["notes"]
    (survivor,) = weak.json["mutants"]
    assert (weak.returncode, survivor["outcome"]) == (1, "survived")
    assert len(slotsim.load(tmp_path / survivor["missing_test"]).events) <= 8
    assert cli("mutate", "refusal-leak", survivor["missing_test"], *alone).returncode == 0


def test_a_known_finding_that_the_control_lacks_still_kills(cli, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.slotsim]\nknown = [{ kind = "leak" }]')
    target = "backend.builtin.states:ExtraBuffer.donate_finished"
    done = cli("mutate", "ping-pong-keep-leak", "--target", target, "--hunt=0", "--json")
    outcomes = {mutant["change"]: mutant["outcome"] for mutant in done.json["mutants"]}
    assert outcomes["drop: self.release(holding)"] == "killed"
