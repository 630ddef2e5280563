"""Known faults by witness: `slotsim known`, `--allow-known`, and the entries that list them."""

import tomllib

import pytest
from documented import assert_documented
from gate.checkouts import BACKEND, CURE, LEAKS_AT_FIVE, LOOK_ALIKE, RENAME, SCENARIOS, SLOWER

import slotsim
from slotsim.backend.edits import Edit
from slotsim.backend.protocol import Target
from slotsim.sim.novelty.known import Entry
from slotsim.sim.novelty.learn import cure_from
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.project import project_file, read_project, with_entry

ENTRY = """
[[tool.slotsim.known]]
name = "abort-leak"
reason = "An abort keeps its slot."
witness = "abort.toml"
kind = "leak"
"""
WITH_CURE = f'{ENTRY}cure = [{{ file = "engine.py", old = "{CURE[0]}", new = "{CURE[1]}" }}]\n'
ABORT_AT_TURN_FOUR = SCENARIOS["abort.toml"].replace("= 3", "= 6").replace("= 2", "= 4")
SEARCH = ("fuzz", *BACKEND, "--runs", 150, "--json")


def names(report, key):
    return [finding["name"] for finding in report[key]]


def entry_in(repo):
    (entry,) = tomllib.loads((repo.path / "pyproject.toml").read_text())["tool"]["slotsim"]["known"]
    return entry


def test_a_saved_finding_becomes_known_with_one_command(repo, cli):
    repo.write("pyproject.toml", before := '# Ours.\n[project]\nname = "small"  # A comment.\n')
    (finding,) = cli(*SEARCH).json["findings"]
    added = cli("known", "add", finding["scenario"], *BACKEND, "--name", "abort-leak")
    assert added.returncode == 0 and "the failing step has abort-running" in added.stdout
    assert (repo.path / "pyproject.toml").read_text().startswith(before)
    assert entry_in(repo)["reason"] == "mamba leak at abort in drop_running"
    done = cli(*SEARCH)
    assert (done.returncode, names(done.json, "known")) == (0, ["abort-leak"])
    assert not any("no test" in warning for warning in done.json["warnings"])
    repo.edit(LEAKS_AT_FIVE)
    assert names(cli(*SEARCH).json, "findings") == [None]


def test_a_cure_tells_the_fault_from_a_look_alike_in_the_same_function(repo, cli):
    repo.save_patch("cure.diff", CURE)
    added = cli("known", "add", "abort.toml", *BACKEND, "--cure", "cure.diff", "--json")
    assert added.json["added"]["cure"] == [{"file": "engine.py", "old": CURE[0], "new": CURE[1]}]
    assert_documented("known add", added.json)
    assert repo.git("diff", "engine.py") == ""
    repo.write("fourth.toml", ABORT_AT_TURN_FOUR)
    runs = ("run", "abort.toml", "fourth.toml", *BACKEND, "--allow-known", "--json")
    repo.edit(RENAME)
    assert cli(*runs).returncode == 0
    repo.edit(LOOK_ALIKE)
    old, new = cli(*runs).json["scenarios"]
    assert (names(old, "allowed"), names(new, "findings")) == (["abort"], [None])


def test_a_witness_is_not_shrunk_into_a_look_alike_that_the_cure_leaves(repo, cli):
    two_leaks = "self.free += slots * (len(request.tokens) > 1) * (request.generate < 5)"
    repo.edit_base(("self.free += slots", two_leaks))
    repo.save_patch("cure.diff", (" * (request.generate < 5)", ""))
    assert cli("known", "add", "five.toml", *BACKEND, "--cure", "cure.diff").returncode == 0
    assert len(slotsim.load(repo.path / entry_in(repo)["witness"]).events[0].tokens) == 2


def test_run_names_a_listed_fault_and_passes_over_it_only_if_allowed(repo, cli):
    repo.write("pyproject.toml", WITH_CURE)
    done = cli("run", "abort.toml", *BACKEND)
    assert done.returncode == 1 and "--allow-known" in done.stdout
    assert "This is the known fault abort-leak. An abort keeps its slot." in done.stdout
    repo.write("pyproject.toml", f"[tool.slotsim]\nallow_known = true\n{WITH_CURE}")
    done = cli("run", "abort.toml", *BACKEND)
    assert done.returncode == 0 and "known: abort-leak" in done.stdout
    assert cli("run", "abort.toml", *BACKEND, "--no-allow-known").returncode == 1


def test_an_entry_whose_witness_passes_is_fixed_and_excuses_nothing(repo, cli):
    repo.write("pyproject.toml", f'{ENTRY}during = ["abort-running"]')
    listing = ("known", "list", *BACKEND, "--json")
    listed = cli(*listing).json
    assert listed["known"][0]["state"] == "present"
    assert_documented("known list", listed)
    repo.edit(CURE, LOOK_ALIKE)
    assert cli(*listing).json["known"][0]["state"] == "fixed"
    report = cli(*SEARCH).json
    assert (report["fixed"], names(report, "findings")) == (["abort-leak"], [None])


def test_an_entry_whose_cure_no_longer_fits_says_so_and_excuses_nothing(repo, cli):
    repo.write("pyproject.toml", WITH_CURE)
    repo.edit((CURE[0], "self.held.pop(name)"))
    done = cli("run", "abort.toml", *BACKEND, "--allow-known")
    assert done.returncode == 1 and "not recognised: abort-leak" in done.stdout


def test_a_four_key_entry_works_and_says_what_it_hides(repo, cli):
    keys = 'kind = "leak", pool = "mamba", station = "abort", function = "drop_running"'
    repo.write("pyproject.toml", f"[tool.slotsim]\nknown = [{{ {keys} }}]")
    done = cli("fuzz", *BACKEND, "--runs", 50)
    assert done.returncode == 0
    assert "would hide any new leak (mamba) at abort in drop_running" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("plain.toml",), "plain.toml: it passes on small 1.0"),
        (("abort.toml", "--name", "../up"), "--name cannot be '../up'"),
        (("abort.toml", "--name", "abort-leak"), "is named abort-leak already"),
        (("abort.toml",), "this is the known fault abort-leak"),
        (("five.toml", "--cure", "useless.diff"), "still fails with that cure"),
        (("five.toml", "--cure", "plain.toml"), "plain.toml is not a unified diff"),
    ],
)
def test_a_fault_that_cannot_be_added_changes_no_file(repo, cli, arguments, words):
    repo.write("pyproject.toml", WITH_CURE)
    repo.edit_base(LEAKS_AT_FIVE)
    repo.save_patch("useless.diff", SLOWER)
    before = repo.git("status", "--short")
    done = cli("known", "add", *arguments, *BACKEND)
    assert done.returncode == 2 and words in done.stderr
    assert repo.git("status", "--short") == before


def test_a_patch_becomes_edits_with_the_least_context_that_places_them(repo):
    target = Target(backend=f"{repo.path / 'engine.py'}:Engine")
    repo.save_patch("cure.diff", ("        self.free += slots\n", ""))
    patch = (repo.path / "cure.diff").read_text()
    for text in (patch, patch.replace("\n", " \n")):
        (edit,) = cure_from(text, "cure.diff", target)
        assert edit.new == "slots = self.held.pop(request.id)"
        assert edit.old.split() == f"{edit.new} self.free += slots".split()
    with pytest.raises(slotsim.SlotsimError, match=r"changes other\.py, which is not in"):
        cure_from(patch.replace("engine.py", "other.py"), "cure.diff", target)
    repo.edit(("        self.free += slots\n", ""))
    with pytest.raises(slotsim.SlotsimError, match=r"does not fit engine\.py at line \d+"):
        cure_from(patch, "cure.diff", target)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ENTRY, "line 2: nothing tells abort-leak from its look-alikes"),
        (WITH_CURE.replace("abort.toml", "gone.toml"), "line 2: the witness of abort-leak: cannot"),
        (WITH_CURE.replace("abort.toml", "engine.py"), "engine.py, line 1: broken TOML"),
        (WITH_CURE.replace('"abort-leak"', '"an abort"'), "line 2: name cannot be 'an abort'. Use"),
        (WITH_CURE.replace('"leak"', '"leek"'), "line 6: kind cannot be 'leek'. Did you mean"),
        (WITH_CURE.replace("witness =", "witnes ="), "line 5: unknown key 'witnes'"),
        (WITH_CURE.replace('witness = "abort.toml"', ""), "line 2: witness is missing"),
        (WITH_CURE.replace("new =", "now ="), "line 7: cure"),
        (f'{ENTRY}needs = "abort-running"', "line 7: needs"),
        (WITH_CURE * 2, "two known faults are named abort-leak"),
        ('[tool.slotsim]\nallow-known = "yes"', "line 2: allow_known must be true or false"),
    ],
)
def test_a_bad_entry_is_an_error_with_its_place(repo, text, words):
    repo.write("pyproject.toml", text)
    with pytest.raises(slotsim.SlotsimError) as caught:
        read_project(repo.path)
    assert "pyproject.toml, line" in str(caught.value) and words in str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "",
        '[tool.ruff]\nline-length = 100\n\n[project]\nname = "small"',
        '[tool.slotsim]\nknown = [{ kind = "stall" }]\n\n[tool.ruff]\n',
        '[tool.slotsim]\nknown = [\n  { kind = "stall" },  # Old.\n]\n',
        "[tool.slotsim]\nknown = []",
        '[tool.slotsim]\nallow_known = true\n\n[project]\nname = "small"\n\n[tool.ruff]\n',
        WITH_CURE,
    ],
)
def test_an_entry_can_be_added_however_the_file_is_laid_out(repo, text):
    repo.write("pyproject.toml", text)
    before = read_project(repo.path)
    cure = (Edit(file="engine.py", old='a = "1"\n    b', new="c\\"),)
    entry = Entry(name="second", witness="abort.toml", kind="leak", needs=("pause",), cure=cure)
    repo.write("pyproject.toml", with_entry(repo.path / "pyproject.toml", entry))
    after = read_project(repo.path)
    assert after.faults[-1].entry == entry
    assert (after.known, after.faults[:-1]) == (before.known, before.faults)


def test_the_table_is_found_where_sglang_keeps_its_pyproject(repo, monkeypatch, tmp_path_factory):
    repo.write("python/pyproject.toml", "[tool.slotsim]\nallow_known = true")
    assert not read_project(repo.path).allow_known  # Another project's python/ is its own affair.
    repo.write("python/sglang/__init__.py", "")
    repo.write("test/srt/notes.txt", "")
    for start in ("", "python", "test/srt"):
        assert read_project(repo.path / start).allow_known
    monkeypatch.chdir(tmp_path_factory.mktemp("outside"))
    assert not read_project().allow_known
    assert read_project(engine=str(repo.path)).allow_known
    assert project_file(str(repo.path)) == repo.path / "python" / "pyproject.toml"


def test_a_witness_that_names_no_engine_is_for_the_projects_own(repo):
    repo.write("pyproject.toml", WITH_CURE)
    project = read_project(repo.path)
    for backend, applies in (("engine.py:Engine", True), ("sglang", True), ("reference", False)):
        listed = [fault.name for fault in Oracle(Target(backend=backend), project).faults]
        assert ("abort-leak" in listed) == applies


@pytest.mark.parametrize(
    ("keys", "code", "words"),
    [
        ('pool = "Mambas"', 2, "Did you mean 'mamba'?"),
        ('pool = "blocks"', 0, "never matches here"),
        ('function = "Admission.refuse"', 2, "Give its name alone"),
        ('pool = "mamba", function = "refuse"', 0, "pass"),
    ],
)
def test_an_entry_that_could_never_match_is_pointed_out(tmp_path, cli, keys, code, words):
    table = f'[tool.slotsim]\nknown = [{{ kind = "leak", {keys} }}]'
    (tmp_path / "pyproject.toml").write_text(table)
    done = cli("fuzz", "--runs", 8)
    assert done.returncode == code and words in done.stdout + done.stderr


def test_an_entrys_pool_is_read_in_any_letter_case(repo, cli):
    repo.write("pyproject.toml", '[tool.slotsim]\nknown = [{ kind = "leak", pool = "Mamba" }]')
    assert names(cli(*SEARCH).json, "known") == [None]
