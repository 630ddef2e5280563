"""Which findings are the change's doing, and which are inherited from the base."""

from xml.etree import ElementTree

import pytest
from documented import assert_documented
from gate.checkouts import (
    BACKEND,
    BROAD,
    CURE,
    GATE,
    LEAKS_AT_FIVE,
    LOOK_ALIKE,
    NEVER_SERVES,
    RENAME,
    SLOWER,
)

from slotsim.backend.record import BROAD_LINES
from slotsim.sim.gate.lines import new_terms


def functions(report, key):
    return [finding["function"] for finding in report[key]]


def test_run_fails_only_on_what_the_base_lacks(repo, cli):
    assert cli("run", "abort.toml", *BACKEND).returncode == 1
    repo.edit(LEAKS_AT_FIVE)
    done = cli("run", "plain.toml", "abort.toml", "five.toml", *GATE, "--json")
    assert [each["verdict"] for each in done.json["scenarios"]] == ["pass", "pass", "fail"]
    assert (done.returncode, done.json["verdict"]) == (1, "fail")
    assert functions(done.json, "findings") == ["finish"]
    assert functions(done.json, "inherited") == ["drop_running"]


@pytest.mark.slow
def test_a_search_finds_the_new_fault_beside_the_old_one_with_any_number_of_workers(repo, cli):
    repo.edit(LEAKS_AT_FIVE)
    search = ("fuzz", *GATE, "--runs", 150, "--keep-going", "--json", "--workers")
    one, two = cli(*search, 1).json, cli(*search, 2).json
    assert functions(one, "findings") == ["finish"] and one["findings"][0]["events"] == 1
    assert functions(one, "inherited") == ["drop_running"]
    for report in (one, two):
        del report["seconds"], report["findings"][0]["found_after"]
        del report["inherited"][0]["found_after"]
    assert one == two
    assert cli("run", one["findings"][0]["scenario"], *GATE).returncode == 1


def test_an_old_fault_in_a_renamed_function_is_inherited(repo, cli):
    repo.edit(RENAME)
    done = cli("fuzz", *GATE, "--runs", 100, "--json")
    assert (done.returncode, done.json["verdict"], done.json["findings"]) == (0, "pass", [])
    assert functions(done.json, "inherited") == ["cancel"]
    assert_documented("With a base", done.json)


def test_an_old_fault_that_other_timing_meets_is_inherited(repo, cli):
    assert cli("run", "late-abort.toml", *BACKEND).returncode == 0
    repo.edit(SLOWER)
    done = cli("run", "late-abort.toml", *GATE, "--json")
    assert (done.returncode, functions(done.json, "inherited")) == (0, ["drop_running"])


@pytest.mark.slow
def test_a_search_passes_a_change_that_only_moves_timing(repo, cli):
    repo.edit(SLOWER)
    done = cli("fuzz", *GATE, "--runs", 300, "--json")
    assert (done.returncode, functions(done.json, "inherited")) == (0, ["drop_running"])


def test_a_change_as_broad_as_a_release_is_still_told_from_its_timing(repo, cli):
    repo.edit(SLOWER, BROAD)
    done = cli("fuzz", *GATE, "--runs", 150, "--keep-going", "--json")
    assert not list(repo.path.glob(".slotsim/findings/*"))
    assert len(done.json["changed_lines"]["missed"]) > BROAD_LINES
    assert (done.returncode, functions(done.json, "inherited")) == (0, ["drop_running"])
    repo.edit(LEAKS_AT_FIVE)
    (found,) = cli("fuzz", *GATE, "--runs", 150, "--json").json["findings"]
    assert (found["function"], found["events"]) == ("finish", 1)


@pytest.mark.slow
def test_an_old_fault_that_the_change_makes_much_wider_is_new(repo, cli):
    """Every scenario that leaks has a neighbour that leaks on the base, so only a count tells."""
    narrow = (CURE[0], "self.free += self.held.pop(name) * (self.turns[name] != 2)")
    repo.edit_base(narrow)
    repo.edit(narrow[::-1])
    done = cli("fuzz", *GATE, "--runs", 1000, "--json")
    assert done.returncode == 1 and "much wider" in done.json["findings"][0]["why"]


def test_prompts_that_used_to_fit_and_now_wait_for_ever_are_new(repo, cli):
    limit = "len(self.running) < 2 and len(request.tokens) <= {}".format
    repo.edit_base(("len(self.running) < 2", limit(300)))
    repo.edit((limit(300), limit(236)))
    done = cli("fuzz", *GATE, "--runs", 300, "--json")
    assert (done.returncode, done.json["findings"][0]["kind"]) == (1, "stall")
    repo.git("restore", "engine.py")
    assert cli("run", done.json["findings"][0]["scenario"], *BACKEND).returncode == 0


@pytest.mark.slow
def test_a_change_that_serves_nothing_is_a_new_stall_although_the_base_has_stalls(repo, cli):
    repo.edit_base(("len(self.running) < 2", "len(self.running) < 2 and request.generate != 7"))
    repo.edit(NEVER_SERVES)
    done = cli("fuzz", *GATE, "--runs", 50, "--json")
    assert (done.returncode, done.json["findings"][0]["kind"]) == (1, "stall")


FIVE_THEN_ABORT = """events = [
  { do = "submit", id = "first", prompt = "8", generate = 5 },
  { do = "finish", id = "first" },
  { do = "submit", id = "a", prompt = "7", generate = 6 },
  { do = "wait", rounds = 4 },
  { do = "abort", id = "a" },
]"""
FREES_TWICE = (CURE[0], "self.free += self.held.pop(name) * 2")


@pytest.mark.parametrize(
    ("change", "new"),
    [
        (RENAME, []),
        (LEAKS_AT_FIVE, [("leak", "donate")]),
        (FREES_TWICE, [("double-free", "abort")]),
    ],
    ids=["alike", "earlier", "otherwise"],
)
@pytest.mark.slow
def test_a_scenario_that_fails_on_both_sides_is_new_if_it_fails_differently(repo, cli, change, new):
    repo.write("both.toml", FIVE_THEN_ABORT)
    repo.edit(change)
    report = cli("run", "both.toml", *GATE, "--json").json
    assert [(finding["kind"], finding["station"]) for finding in report["findings"]] == new
    assert bool(report["inherited"]) == (not new)


def test_a_step_that_loses_more_slots_than_on_the_base_is_new(repo, cli):
    repo.write("both.toml", FIVE_THEN_ABORT)
    repo.edit(LOOK_ALIKE)
    done = cli("run", "both.toml", *GATE, "--json")
    assert done.returncode == 1 and len(done.json["findings"][0]["ids"]) == 2


def test_shrinking_does_not_slide_into_an_old_fault_with_the_same_keys(repo, cli):
    """The old leak needs a one-token prompt, which is where shrinking would take the new one."""
    old = "self.free += slots * (len(request.tokens) > 1)"
    repo.edit_base(("self.free += slots", old), CURE)
    repo.edit((old, f"{old} * (request.generate < 5)"))
    (finding,) = cli("fuzz", *GATE, "--runs", 100, "--json").json["findings"]
    assert (finding["events"], finding["shrunk"]) == (1, True)
    repo.git("restore", "engine.py")
    assert cli("run", finding["scenario"], *BACKEND).returncode == 0


def test_a_four_key_entry_does_not_excuse_what_the_base_lacks(repo, cli):
    repo.write("pyproject.toml", '[tool.slotsim]\nknown = [{ kind = "leak" }]')
    repo.edit(LEAKS_AT_FIVE)
    assert cli("fuzz", *GATE, "--runs", 100).returncode == 1


def test_a_pass_says_first_which_changed_lines_never_ran(repo, cli):
    guard = "if request.generate > 10**6:\n            slots.reverse()\n        self.free += slots"
    repo.edit(("self.free += slots", guard))
    reached, missed = repo.place_of("10**6"), repo.place_of("reverse")
    search = ("fuzz", *GATE, "--runs", 20)
    assert cli(*search, "--json").json["changed_lines"] == {
        "reached": [reached],
        "missed": [missed],
    }
    for command in (search, ("run", "plain.toml", *GATE)):
        done = cli(*command, "--html", "page.html")
        assert done.returncode == 0 and f"never ran: {missed}" in done.stdout
        assert done.stdout.startswith("pass, but 1 of 2 changed lines never ran")
        assert "pass, but 1 of 2 changed lines never ran" in (repo.path / "page.html").read_text()


def test_a_pass_names_a_new_term_that_never_decided(repo, cli):
    guard = "if (request.generate < 0 or slots) and request.generate < 10**6 and not request:"
    repo.edit(("self.free += slots", f"{guard}\n            pass\n        self.free += slots"))
    site = repo.place_of("10**6")
    for command in (("fuzz", "--runs", 10), ("run", "plain.toml")):
        done = cli(*command, *GATE, "--json")
        terms = [each["term"] for each in done.json["undecided_terms"] if each["site"] == site]
        assert done.returncode == 0
        assert sorted(terms) == ["request.generate < 0", "request.generate < 10 ** 6"]
    assert "`request.generate < 0` was never true there" in cli(*command, *GATE).stdout


def test_the_condition_that_a_term_is_added_to_is_not_new():
    before, after = (f"def f(a, b):\n    if {test}:\n        pass" for test in ("a", "a and b"))
    assert [(term.id, truth) for term, truth in new_terms(before, after)] == [("b", False)]
    before, after = (f"{each}\n    if b: pass" for each in (before, after))
    assert [(term.id, truth) for term, truth in new_terms(before, after)] == [("b", False)]


def test_changed_lines_are_counted_over_all_the_scenarios_of_a_run(repo, cli):
    repo.edit(CURE, SLOWER)
    done = cli("run", "abort.toml", "plain.toml", *GATE)
    assert "2 of 2 changed lines ran" in done.stdout and "pass, but" not in done.stdout


def test_a_pass_says_so_if_nothing_was_changed(repo, cli):
    assert "but the engine is the same as its base" in cli("run", "plain.toml", *GATE).stdout


@pytest.mark.parametrize("command", [("run", "five.toml"), ("fuzz", "--runs", 30)])
@pytest.mark.slow
def test_every_report_names_both_commits(repo, cli, command):
    repo.edit(LEAKS_AT_FIVE)
    base, change = repo.git("rev-parse", "main"), repo.commit()
    done = cli(*command, *GATE, "--html", "page.html", "--junit", "cases.xml")
    junit = ElementTree.parse(repo.path / "cases.xml").findtext(".//system-out")
    for report in (done.stdout, junit, (repo.path / "page.html").read_text()):
        assert f"at {change[:12]}, base main at {base[:12]}" in report
    document = cli(*command, *GATE, "--json").json
    assert (document["base"]["commit"], document["change"]["commit"]) == (base, change)
