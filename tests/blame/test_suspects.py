"""Each kind of finding points at a fault that is planted in the built-in engine's source."""

import functools

import pytest
from blame.planting import planted
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import slotsim
from slotsim.backend.builtin.pages import Pages
from slotsim.backend.builtin.tree import Tree
from slotsim.backend.loading import load
from slotsim.backend.protocol import Target
from slotsim.reports.console import plain_text
from slotsim.reports.findings import show_finding
from slotsim.sim.blame import examine, jobs
from slotsim.sim.blame.scene import scene_of
from slotsim.sim.blame.scope import Scope
from slotsim.sim.blame.suspects import own_clues

SHARED = """events = [
  { do = "submit", id = "a", prompt = "7*100", generate = 3 },
  { do = "finish", id = "a" },
  { do = "submit", id = "b", prompt = "7*100 8*30", generate = 3 },
]
[sim]
model = "full"
"""


@functools.cache
def specimen(name):
    return slotsim.run(name).findings[0]


def reasons(finding):
    return {each.function: each.why for each in finding.suspects}


def test_a_double_owner_has_both_handovers_and_an_experiment_proves_one():
    finding = specimen("donate-and-free")
    first = finding.suspects[0]
    assert (first.function, first.responsible) == ("donate_finished", True)
    assert first.why == "the scenario passes without `self.pool.free(holding.state)`"
    assert "hands mamba slot 1 to the tree" in reasons(finding)["offer_state"]


def test_a_leak_has_the_guard_that_went_around_the_free():
    finding = specimen("refusal-leak")
    assert (finding.function, finding.suspects[0].function) == ("refuse", "give_back")
    assert "exit != 'gate'" in finding.suspects[0].why


def test_a_leak_has_the_statement_that_dropped_the_last_reference():
    suspects = specimen("open-group-dropped").suspects
    # The method that it overrides has the same name, and may be a suspect too.
    (why,) = (each.why for each in suspects[:3] if "builtin/faults.py" in each.site)
    assert why.startswith("`self.alloc_group = self.memory.nothing` drops the last reference")


def test_the_report_shows_the_source_and_says_responsible_only_with_evidence():
    proven = plain_text(show_finding(specimen("donate-and-free")))
    assert "responsible: backend/builtin/faults.py" in proven
    (marked,) = [line for line in proven.splitlines() if line.startswith("    > ")]
    assert marked.endswith("self.pool.free(holding.state)")
    unproven = plain_text(show_finding(specimen("open-group-dropped")))
    assert "noticed in " in unproven and "first suspect: " in unproven
    assert "responsible" not in unproven


def test_experiments_leave_the_engine_as_it_was():
    before = slotsim.run("refusal-leak")
    again = slotsim.run("refusal-leak")
    assert (again.digest, again.findings) == (before.digest, before.findings)


def test_a_finding_stands_when_blame_itself_fails(monkeypatch):
    monkeypatch.delenv("SLOTSIM_DEBUG", raising=False)
    monkeypatch.setattr(jobs, "suspects_of", lambda *_, **__: 1 / 0)
    (finding,) = slotsim.run("refusal-leak").findings
    assert (finding.kind, finding.suspects) == ("leak", ())
    assert "ZeroDivisionError" in finding.why_no_suspects


def test_under_hypothesis_only_the_final_example_is_blamed():
    blamed = []

    @settings(database=None, deadline=None, derandomize=True, phases=[Phase.generate])
    @given(st.integers(0, 3))
    def fails(_):
        blamed.append(bool(slotsim.run("open-group-dropped").findings[0].suspects))
        raise KeyError

    with pytest.raises(KeyError):
        fails()
    assert blamed[-1] and len(blamed) > 1 and not any(blamed[:-1])


def found_with(*fault):
    scenario = slotsim.loads(SHARED)
    assert slotsim.run(scenario).verdict == "pass"
    with planted(fault):
        return slotsim.run(scenario).findings[0]


def test_a_lock_has_the_acquire_that_has_no_release():
    finding = found_with(Pages.release, "self.tree.unlock(holding.lock)", "pass")
    assert finding.kind == "lock"
    assert "release" in [each.function for each in finding.suspects[:3]]
    assert not any(each.responsible for each in finding.suspects)
    assert "and no release matches it" in reasons(finding)["lock"]


def test_a_lock_has_its_second_release():
    unlock = "self.tree.unlock(holding.lock)"
    first = found_with(Pages.release, unlock, f"{unlock}; {unlock}").suspects[0]
    assert (first.function, first.responsible) == ("release", True)


def test_a_counter_has_the_statement_that_left_it_behind():
    finding = found_with(Tree.lock, "self.evictable_pages -= len(held.pages)", "pass")
    assert (finding.kind, finding.suspects[0].function) == ("counter", "lock")
    assert "the total evictable_pages, which stays at" in finding.suspects[0].why


def test_the_excerpt_is_of_the_text_that_ran():
    finding = found_with(Pages.release, "self.tree.unlock(holding.lock)", "holding.lock.node")
    shown = [line.strip() for each in finding.suspects for line in each.source.lines]
    assert "holding.lock.node" in shown


def test_wrong_content_has_the_last_write_and_the_choice_of_depth():
    scenario, target = slotsim.load("stale-checkpoint"), Target(fault="stale-checkpoint")
    engine = load(target)
    result = examine(engine, scenario)
    clues = own_clues(scene_of(engine, scenario, result, result.findings[0], Scope(target)))
    assert any(clue.sort == "write" and "last wrote mamba slot" in clue.why for clue in clues)
    assert "plan" in {clue.act.call.name for clue in clues if clue.sort == "depth"}
