"""What `--base` takes for the base, in the checkouts that people and CI servers have."""

import re
import shlex
import shutil

import pytest
from gate.checkouts import BACKEND, ENGINE, GATE, LEAKS_AT_FIVE, SCENARIOS, SLOWER, Checkout

from slotsim import SlotsimError
from slotsim.backend.protocol import Target
from slotsim.sim.gate.base import find_sides

THROUGH_A_HELPER = (
    ("self.free += slots", "self.free += returned(request, slots)"),
    ("import sys\n", "import sys\n\nfrom helper import returned\n"),
)
HELPER = "def returned(request, slots):\n    return slots\n"
LEAKY_HELPER = HELPER.replace("return slots", "return slots * (request.generate != 5)")


@pytest.fixture
def elsewhere(tmp_path_factory):
    return tmp_path_factory.mktemp("elsewhere") / "checkout"


def compare(checkout, base, entry="engine.py"):
    return find_sides(str(base), Target(backend=f"{checkout.path / entry}:Engine")).comparison


def lines_of(comparison):
    return [str(line) for line in comparison.lines]


def refusal(checkout, base):
    with pytest.raises(SlotsimError) as caught:
        compare(checkout, base)
    return str(caught.value)


def clone_of(repo, path, *flags):
    repo.git("clone", *flags, repo.path.as_uri(), path)
    return Checkout(path)


def test_a_ref_is_compared_from_its_merge_base(repo):
    fork = repo.git("rev-parse", "HEAD")
    repo.git("switch", "main")
    repo.edit(SLOWER)
    repo.commit()
    repo.git("switch", "work")
    repo.edit(LEAKS_AT_FIVE)
    head = repo.commit()
    comparison = compare(repo, "main")
    assert (comparison.base.commit, comparison.change.commit) == (fork, head)
    assert lines_of(comparison) == [repo.place_of(LEAKS_AT_FIVE[1])]
    assert not comparison.change.edited


def test_staged_and_unstaged_edits_are_part_of_the_change(repo):
    assert compare(repo, "main").is_same
    repo.edit(SLOWER)
    repo.git("add", "engine.py")
    repo.edit(LEAKS_AT_FIVE)
    status, comparison = repo.git("status", "--short"), compare(repo, "main")
    assert lines_of(comparison) == [repo.place_of(new) for _, new in (SLOWER, LEAKS_AT_FIVE)]
    assert comparison.change.edited and not comparison.is_same
    assert repo.git("status", "--short") == status


def test_a_file_that_git_does_not_track_is_part_of_the_change(repo, cli):
    repo.edit(*THROUGH_A_HELPER)
    repo.write("helper.py", HELPER)
    clean = cli("run", "five.toml", *GATE, "--json")
    assert clean.returncode == 0 and "helper.py:2" in clean.json["changed_lines"]["reached"]
    repo.write("helper.py", LEAKY_HELPER)
    assert cli("run", "five.toml", *GATE).returncode == 1


def test_the_base_still_has_a_file_that_the_change_deleted(repo, cli):
    repo.write("helper.py", HELPER)
    repo.edit_base(*THROUGH_A_HELPER)
    (repo.path / "helper.py").unlink()
    repo.write("engine.py", ENGINE)
    done = cli("run", "abort.toml", *GATE, "--json")
    assert (done.returncode, len(done.json["inherited"])) == (0, 1)


def test_a_backend_that_is_named_as_a_module_has_its_whole_package_compared(tmp_path, cli):
    package = {"small/__init__.py": "", "small/engine.py": ENGINE, "small/helper.py": HELPER}
    checkout = Checkout.of(tmp_path, package | SCENARIOS)
    checkout.edit(*THROUGH_A_HELPER, ("from helper", "from small.helper"), name="small/engine.py")
    checkout.git("branch", "--force", "main", checkout.commit())
    checkout.write("small/helper.py", LEAKY_HELPER)
    flags = ("--backend", "small.engine:Engine", "--base", "main", "--json")
    report = cli("run", "abort.toml", "five.toml", *flags).json
    assert [each["verdict"] for each in report["scenarios"]] == ["pass", "fail"]
    assert report["changed_lines"] == {"reached": ["small/helper.py:2"], "missed": []}


def test_an_environment_that_git_does_not_ignore_is_no_change(repo):
    repo.write("venv/pyvenv.cfg", "")
    repo.write("venv/lib/numpy/core.py", "size = 1\n")
    assert compare(repo, "main").is_same


def test_a_changed_file_that_is_not_python_is_named_as_not_compared(repo):
    repo.write("plain.toml", SCENARIOS["five.toml"])
    assert compare(repo, "main").uncompared == ("plain.toml",)


def test_a_worktree_is_compared_by_its_own_files(repo, elsewhere, monkeypatch):
    repo.git("worktree", "add", "-b", "other", elsewhere)
    worktree = Checkout(elsewhere)
    worktree.edit(LEAKS_AT_FIVE)
    head = worktree.commit()
    monkeypatch.setenv("GIT_DIR", str(repo.path / ".git"))  # As in a hook of the first checkout.
    comparison = compare(worktree, "main")
    assert (comparison.change.commit, len(comparison.lines)) == (head, 1)
    assert compare(repo, "main").is_same


def test_a_folder_is_a_base_and_needs_no_git(repo, elsewhere, cli):
    shutil.rmtree(repo.path / ".git")
    shutil.copytree(repo.path, elsewhere)
    repo.edit(LEAKS_AT_FIVE)
    flags = (*BACKEND, "--base", elsewhere, "--json")
    done = cli("run", "abort.toml", "five.toml", *flags, env={"PATH": ""})
    assert [each["verdict"] for each in done.json["scenarios"]] == ["pass", "fail"]
    assert done.json["base"] == {"name": str(elsewhere), "commit": None, "edited": False}


def test_a_folder_may_be_the_top_of_a_checkout_whose_engine_is_further_down(tmp_path, elsewhere):
    ours = Checkout.of(tmp_path, {"adapter/engine.py": ENGINE, "library/pool.py": "size = 1\n"})
    theirs = clone_of(ours, elsewhere)
    assert compare(ours, elsewhere, "adapter/engine.py").is_same
    ours.write("library/pool.py", "size = 2\n")
    comparison = compare(ours, elsewhere, "adapter/engine.py")
    assert lines_of(comparison) == ["../library/pool.py:1"]
    assert comparison.base.commit == theirs.git("rev-parse", "HEAD")


def test_a_branch_wins_over_a_folder_of_its_name(repo, elsewhere, monkeypatch):
    clone = clone_of(repo, elsewhere)
    for checkout in (repo, clone):  # The clone has it only as origin/main.
        checkout.write("main/notes.txt", "")
        monkeypatch.chdir(checkout.path)
        assert compare(checkout, "main").base.commit == repo.git("rev-parse", "main")


@pytest.mark.parametrize(
    ("base", "flags"),
    [
        ("main", ()),
        ("origin/main", ()),
        ("main", ("--no-single-branch",)),
        ("upstream/main", ("--origin=upstream",)),
        ("main", ("--origin=upstream",)),
        ("HEAD~2", ()),
    ],
)
def test_a_shallow_clone_says_what_to_fetch_and_that_is_enough(repo, elsewhere, base, flags):
    repo.edit(SLOWER)
    repo.commit()
    repo.commit()
    clone = clone_of(repo, elsewhere, "--depth=1", *flags)
    message = refusal(clone, base)
    assert "fetch-depth: 0" in message
    clone.git(*shlex.split(re.search("`git (fetch .*?)`", message)[1]))
    assert compare(clone, base).base.commit == repo.git("rev-parse", "main")


@pytest.mark.parametrize(
    ("base", "words"),
    [
        ("mainn", "Did you mean 'main'?"),
        ("release", "no commit, branch or tag 'release'. `git branch` lists"),
        ("--all", "no commit, branch or tag '--all'"),
        ("../missing", "there is no folder ../missing"),
        (" ", "--base is empty"),
    ],
)
def test_a_bad_base_is_refused_with_its_cause(repo, base, words):
    assert words in refusal(repo, base)


def test_a_base_that_is_no_version_of_the_engine_is_refused(repo, elsewhere):
    elsewhere.mkdir()
    assert "has no engine.py" in refusal(repo, elsewhere)
    unrelated = repo.git("commit-tree", "-m", "Another root", "HEAD^{tree}")
    assert "no common ancestor" in refusal(repo, unrelated)
    repo.git("mv", "engine.py", "other.py")
    repo.git("branch", "--force", "main", repo.commit())
    repo.write("engine.py", ENGINE)
    assert "no version of this engine" in refusal(repo, "main")


def test_a_ref_with_no_engine_named_does_not_pass_on_the_built_in_one(repo, cli):
    done = cli("fuzz", "--base", "main")
    assert done.returncode == 2 and "--engine PATH" in done.stderr


@pytest.mark.parametrize("command", [("run", "abort.toml"), ("fuzz", "--runs", 5)])
def test_a_base_that_cannot_be_imported_is_an_error_about_the_base(repo, cli, command):
    repo.edit_base(("SLOTS = 8", "SLOTS = missing"))
    repo.write("engine.py", ENGINE)
    done = cli(*command, *GATE)
    assert done.returncode == 2 and "on the base, main: cannot load" in done.stderr
