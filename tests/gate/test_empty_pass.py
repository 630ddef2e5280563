"""A search whose runs tested next to nothing is no pass."""

from xml.etree import ElementTree

from gate.checkouts import BACKEND, CURE, GATE, NEVER_SERVES, RENAME

from slotsim.backend.builtin.record import REFERENCE
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import Space
from slotsim.sim.search.kept import write_kept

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


def keep_mamba_scenarios(folder):
    space = Space(geometry=REFERENCE.geometry, held={"model": "mamba"})
    folder.mkdir()
    write_kept(folder, [draw_scenario(seeded(1, run), space) for run in range(130)])


def test_kept_scenarios_that_the_engine_refuses_do_not_hold_up_a_search(repo, cli):
    keep_mamba_scenarios(repo.path / "night")
    repo.edit(CURE, *refusing("scenario.sim.model == 'mamba' and len(scenario.events) > 1"))
    done = cli(*SEARCH, *BACKEND, "--out", "night", "--set", "page_size=1", "--json")
    assert done.json["refused_runs"] < 30 and done.json["steps"] > 100


def test_nor_do_they_hide_a_change_that_refuses_nearly_everything(repo, cli):
    keep_mamba_scenarios(repo.path / "night")
    repo.edit(*refusing("len(scenario.events) > 3"))
    assert cli(*SEARCH, *GATE, "--out", "night").returncode == 2


def test_a_change_may_refuse_in_words_what_the_base_broke_on(repo, cli):
    repo.edit_base(
        *refusing("scenario.config.get('page_size') == 16"), ("Unsupported(", "KeyError(")
    )
    repo.edit(("KeyError(", "Unsupported("))
    assert cli(*SEARCH, *GATE).returncode == 0


def test_a_change_that_rejects_every_request_is_no_pass(repo, cli):
    rejection = 'yield Step("abort", outputs=(Output(message.id, end="rejected"),))'
    repo.edit(("self.waiting.append(message)", rejection))
    done = cli(*SEARCH, *GATE)
    assert done.returncode == 2 and "had every request rejected" in done.stdout
