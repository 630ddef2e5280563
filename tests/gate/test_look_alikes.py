"""A new bug beside an old one with the same keys, in a change that also moves timing."""

import re
import shlex

import pytest
from gate.checkouts import BACKEND, BROAD, CURE, GATE, LOOK_ALIKE, SCENARIOS, SLOWER

_DROP = "del self.running[name]\n        del self.held[name]"
_ABORT = """events = [
  { do = "submit", id = "a", prompt = "7*%d", generate = %d },
  { do = "wait", rounds = %d },
  { do = "abort", id = "a" },
]"""
_ENTRY = f"""[[tool.slotsim.known]]
name = "abort-leak"
witness = "abort.toml"
kind = "leak"
cure = [{{ file = "engine.py", old = "{CURE[0]}", new = "%s" }}]
"""


def listed(name, old, new):
    return (
        f'[[tool.slotsim.known]]\nname = "{name}"\nwitness = "{name}.toml"\nkind = "leak"\n'
        f'cure = [{{ file = "engine.py", old = "{old}", new = "{new}" }}]\n'
    )


def leaks_if(condition):
    return (
        "n = len(self.running.pop(name).tokens)\n"
        f"        self.free += self.held.pop(name) * (not ({condition}))"
    )


def test_lengths_that_shrink_into_the_old_fault_do_not_hide_the_new_one(repo, cli):
    repo.edit_base((_DROP, leaks_if("n < 200")))
    repo.write("long.toml", _ABORT % (500, 6, 2))
    repo.write("short.toml", _ABORT % (150, 3, 3))
    repo.edit(("n < 200", "n < 200 or n > 400"), SLOWER)
    report = cli("run", "long.toml", "short.toml", *GATE, "--json").json
    assert [each["verdict"] for each in report["scenarios"]] == ["fail", "pass"]


def test_a_leak_that_has_doubled_is_new_although_its_step_has_moved(repo, cli):
    repo.write("late.toml", _ABORT % (9, 6, 6))
    repo.edit(SLOWER)
    assert cli("run", "late.toml", *GATE).returncode == 0
    repo.edit(LOOK_ALIKE)
    assert cli("run", "late.toml", *GATE).returncode == 1


def test_a_broad_search_reports_each_of_two_look_alikes_that_the_base_has_fixed(repo, cli):
    """As between two releases. A scenario of the long leak must not shrink into the short one."""
    leaks = {"short": "(len(request.tokens) > 9)", "long": "(len(request.tokens) < 100)"}
    repo.edit(
        ("self.free += slots", f"self.free += slots * {' * '.join(leaks.values())}"),
        BROAD,
    )
    entries = ""
    for (name, old), length in zip(leaks.items(), (9, 100), strict=True):
        repo.write(f"{name}.toml", SCENARIOS["plain.toml"].replace("7*9", f"7*{length}"))
        entries += listed(name, old, "1")
    repo.write("pyproject.toml", entries)
    findings = cli("fuzz", *GATE, "--runs", 40, "--keep-going", "--json").json["findings"]
    assert sorted(each["name"] for each in findings) == ["long", "short"]
    assert all(each["life"] and each["events"] == 1 and each["hits"] > 1 for each in findings)


def test_an_old_faults_cure_does_not_claim_a_new_listed_one_in_a_broad_search(repo, cli):
    """With this seed the old one is named first, and its cure ends both."""
    repo.edit_base((_DROP, leaks_if("n > 100")))
    repo.edit(("n > 100", "n > 100 or n < 12"), ("= request, 0", "= request, -1"), BROAD)
    repo.write("old.toml", _ABORT % (150, 3, 2))
    repo.write("new.toml", _ABORT % (9, 3, 2))
    entries = listed("new", "n < 12", "False") + listed("old", "not (n", "True or (n")
    repo.write("pyproject.toml", entries)
    done = cli("fuzz", *GATE, "--runs", 300, "--seed", 1)
    assert done.returncode == 1 and "the known fault new" in done.stdout
    assert "inherited: old" in done.stdout and "Add --keep-going" in done.stdout
    assert "looking for the cause of new" in done.stderr and "fixes a known fault" in done.stderr


def test_a_broad_search_does_not_call_a_fault_fixed_that_it_has_met(repo, cli):
    """The change lets the witness pass, and every run that has the fault fails on the base too."""
    repo.write("pyproject.toml", _ENTRY % f"{CURE[1]} * (self.turns[name] >= 2)")
    repo.edit_base((CURE[0], f"self.free += self.held[name] * (self.turns[name] < 2); {CURE[0]}"))
    repo.edit(("= request, 0", "= request, -1 * (len(request.tokens) == 9)"), BROAD)
    report = cli("fuzz", *GATE, "--runs", 60, "--json").json
    assert (report["fixed"], [each["kind"] for each in report["inherited"]]) == ([], ["leak"])


@pytest.mark.slow
def test_a_search_goes_on_examining_after_several_old_findings_with_the_same_keys(repo, cli):
    repo.edit_base((_DROP, leaks_if("n > 100")))
    repo.edit(SLOWER)
    assert cli("fuzz", *GATE, "--runs", 600).returncode == 0
    repo.edit(("n > 100", "n > 100 or n == 9"))
    assert cli("fuzz", *GATE, "--runs", 1000).returncode == 1


def test_a_scenarios_verdict_does_not_depend_on_those_before_it(repo, cli):
    repo.edit_base((_DROP, leaks_if("n > 100")))
    repo.write("moved.toml", _ABORT % (150, 3, 3))
    repo.edit(("n > 100", "n > 100 or n == 9"), SLOWER)
    report = cli("run", "abort.toml", "moved.toml", *GATE, "--json").json
    assert [each["verdict"] for each in report["scenarios"]] == ["fail", "pass"]


def test_an_entry_does_not_excuse_a_fault_that_the_base_has_fixed(repo, cli):
    repo.write("pyproject.toml", _ENTRY % CURE[1])
    repo.edit_base(CURE)
    repo.edit(CURE[::-1])
    done = cli("fuzz", *GATE, "--runs", 100, "--allow-known", "--json")
    assert (done.returncode, done.json["findings"][0]["name"]) == (1, "abort-leak")


def test_a_fault_whose_witness_passes_by_timing_alone_keeps_its_name_and_is_not_fixed(repo, cli):
    early = "self.free += self.held[name] * (self.turns[name] < 2)"
    repo.write("pyproject.toml", _ENTRY % f"{CURE[1]} * (self.turns[name] >= 2)")
    repo.edit_base((CURE[0], f"{early}; {CURE[0]}"))
    repo.edit(("= request, 0", "= request, -1"))
    assert cli("run", "abort.toml", *BACKEND).returncode == 0
    search = ("fuzz", *GATE, "--runs", 100, "--out", "campaign", "--json")
    for resumed in (0, 100):
        report = cli(*search).json
        assert (report["verdict"], report["resumed_runs"], report["fixed"]) == ("pass", resumed, [])
        assert [each["name"] for each in report["inherited"]] == ["abort-leak"]
    repo.edit(("self.turns[name] < 2", "True"))
    assert cli(*search).json["fixed"] == ["abort-leak"]


def test_a_cure_that_raises_only_stops_its_fault_from_being_recognised(repo, cli):
    repo.write("pyproject.toml", _ENTRY % "self.free += renamed(name)")
    done = cli("run", "plain.toml", *BACKEND)
    assert done.returncode == 0 and "not recognised: abort-leak" in done.stdout


def test_an_entry_that_has_only_its_keys_says_what_it_hides(repo, cli):
    repo.edit(CURE, ("self.free += slots", "self.free += slots * (request.generate != 5)"))
    assert "would pass for it" in cli("known", "add", "five.toml", *BACKEND).stdout
    search = ("fuzz", *BACKEND, "--runs", 100, "--json")
    done = cli(*search)
    assert done.returncode == 0 and any("no test" in each for each in done.json["warnings"])
    repo.edit(("request.generate != 5", "False"))
    assert cli(*search).returncode == 2


def test_a_pass_says_that_a_changed_data_file_was_not_compared(repo, cli):
    repo.write("sizes.json", "1")
    repo.edit_base()
    repo.write("sizes.json", "2")
    assert (
        "pass, but 1 changed file could not be compared" in cli("run", "plain.toml", *GATE).stdout
    )


def test_a_listed_fault_is_still_known_when_other_timing_lets_its_witness_pass(repo, cli):
    """The change serves the witness's request before its abort comes."""
    repo.write("pyproject.toml", _ENTRY % CURE[1])
    repo.write("long.toml", _ABORT % (10, 3, 3))
    repo.edit(("min(request.generate, 6)", "(1 if len(request.tokens) == 9 else 6)"))
    assert cli("run", "abort.toml", *BACKEND).returncode == 0
    report = cli("run", "long.toml", *GATE, "--json").json
    assert [each["name"] for each in report["inherited"]] == ["abort-leak"]


def test_an_inherited_finding_with_no_name_says_how_to_replay_it(repo, cli):
    repo.edit(SLOWER)
    done = cli("fuzz", *GATE, "--runs", 20)
    (command,) = re.findall(r"inherited: leak.*To replay it: slotsim (.*)", done.stdout)
    assert done.returncode == 0 and ".slotsim/inherited/" in command
    assert cli(*shlex.split(command)).returncode == 1
