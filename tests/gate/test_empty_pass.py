"""A search whose runs tested next to nothing is no pass."""

from xml.etree import ElementTree

from gate.checkouts import BACKEND, CURE, GATE, NEVER_SERVES, RENAME

STALLS_ARE_KNOWN = '[tool.slotsim]\nknown = [{ kind = "stall" }]'
SEARCH = ("fuzz", "--runs", 40)


def refusing(condition):
    imports = ("import sys\n", "import sys\n\nfrom slotsim.errors import Unsupported\n")
    guard = f"if {condition}:\n            raise Unsupported('no such model.')\n        self.info ="
    return imports, ("self.info =", guard)


def test_runs_that_all_end_at_a_known_fault_are_no_pass(repo, cli):
    repo.write("pyproject.toml", STALLS_ARE_KNOWN)
    repo.edit(CURE)
    assert cli(*SEARCH, *BACKEND).returncode == 0
    repo.edit(NEVER_SERVES)
    done = cli(*SEARCH, *BACKEND, "--junit", "cases.xml", "--html", "page.html")
    assert done.returncode == 2 and done.stdout.startswith("INCOMPLETE")
    junit = ElementTree.parse(repo.path / "cases.xml").findtext(".//failure")
    for report in (done.stdout, junit, (repo.path / "page.html").read_text()):
        assert "ended at an old fault before any request was served" in report


def test_runs_that_all_end_at_an_inherited_fault_are_no_pass_but_one_scenario_is(repo, cli):
    repo.edit_base(NEVER_SERVES)
    repo.edit(RENAME)
    done = cli(*SEARCH, *GATE, "--json")
    assert (done.returncode, done.json["verdict"], done.json["findings"]) == (2, "fail", [])
    assert "an empty pass is no pass" in done.json["errors"][0]["message"]
    assert cli("run", "plain.toml", *GATE).returncode == 0


def test_runs_that_are_mostly_refused_are_no_pass(repo, cli):
    repo.edit(CURE, *refusing("scenario.sim.model != 'full'"))
    done = cli(*SEARCH, *BACKEND)
    assert done.returncode == 2 and "had a configuration that the engine refused" in done.stdout


def test_a_pass_says_that_the_change_refuses_what_the_base_starts_with(repo, cli):
    repo.edit(*refusing("scenario.config.get('page_size') == 16"))
    done = cli(*SEARCH, *GATE)
    assert done.returncode == 0 and "that the base starts with" in done.stdout.split("\n")[0]


def test_a_change_that_starts_with_no_model_of_one_kind_is_no_pass(repo, cli):
    repo.edit(*refusing("scenario.sim.model == 'full'"))
    done = cli(*SEARCH, *GATE)
    assert done.returncode == 2 and "never did: no such model" in done.stdout


def test_kept_scenarios_that_do_not_fit_the_held_settings_are_no_empty_pass(cli):
    night = ("fuzz", "--runs", 30, "--set", "model=mamba", "--out", "night", "--json")
    cli(*night)
    done = cli(*night, "--set", "page_size=64", "--set", "disable_overlap_schedule=true")
    assert done.returncode == 0 and 2 * done.json["refused_runs"] > 30


def test_a_change_that_rejects_every_request_is_no_pass(repo, cli):
    rejection = 'yield Step("abort", outputs=(Output(message.id, end="rejected"),))'
    repo.edit(("self.waiting.append(message)", rejection))
    done = cli(*SEARCH, *GATE)
    assert done.returncode == 2 and "had every request rejected" in done.stdout
