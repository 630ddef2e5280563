"""Which files of a checkout or a patch are the fix, however git writes them."""

import subprocess

import pytest
from gate.checkouts import Checkout
from mutation.test_mutation_command import BROKEN, FIXED, GOOD_TESTS

from slotsim.errors import SlotsimError
from slotsim.sim.mutation.fix import from_base, from_diff

FILES = {
    "shop/__init__.py": "from shop.pool import give_back\n",
    "shop/pool.py": BROKEN,
    "test_shop.py": GOOD_TESTS,
    ".gitignore": "__pycache__\n",
}
SCRIPT = "open('ran', 'w')\n\n\ndef main(count):\n    return count + 1\n"
FIX_LINES = {5, 6}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Checkout.of(tmp_path, FILES)


@pytest.fixture
def mutate(cli):
    def run(*arguments):
        flags = ("--tests=test_shop.py", "--hunt=0", "--workers=1", "--json")
        return cli("mutate", *flags, *arguments, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})

    return run


def lines_of(fix):
    return {change.module: change.lines for change in fix.changes if change.hunks}


def move_pool(repo, name="slots"):
    repo.git("mv", "shop/pool.py", f"shop/{name}.py")
    repo.write("shop/__init__.py", f"from shop.{name} import give_back\n")


def diff_of(repo, *flags):
    return repo.git("diff", *flags, "main", "work") + "\n"


def test_a_bare_move_is_no_fix_and_its_revert_is_green(repo, mutate):
    repo.write("shop/pool.py", FIXED)
    repo.git("branch", "--force", "main", repo.commit())
    move_pool(repo)
    done = mutate("--base=main")
    assert (done.returncode, done.json["reverted"], done.json["mutants"]) == (1, "pass", [])


def test_a_move_that_nothing_follows_has_nothing_to_mutate(repo):
    repo.git("mv", "shop/pool.py", "shop/slots.py")
    with pytest.raises(SlotsimError, match="nothing to mutate"):
        from_base("main", repo.path, None)


@pytest.mark.parametrize("is_added", [True, False])
def test_only_the_edits_of_a_moved_file_are_the_fix(repo, is_added):
    move_pool(repo)
    repo.write("shop/slots.py", FIXED)
    if not is_added:
        repo.git("reset")
    fix = from_base("main", repo.path, None)
    assert lines_of(fix) == {"shop.__init__": {1}, "shop.slots": FIX_LINES}


@pytest.mark.parametrize("branch", ["main", "work"], ids=["not applied", "applied"])
def test_a_patch_that_moves_a_file_is_proved(repo, mutate, tmp_path_factory, branch):
    move_pool(repo, "états")
    repo.write("shop/états.py", FIXED)
    repo.commit()
    patch = tmp_path_factory.mktemp("patch") / "fix.diff"
    patch.write_text(diff_of(repo, "--find-renames"))
    assert 'rename to "shop/\\303' in patch.read_text()
    repo.git("switch", branch)
    done = mutate(f"--diff={patch}", "--shard=1/2")
    assert (done.returncode, done.json["reverted"], done.json["notes"]) == (0, "fail", [])
    assert {mutant["function"] for mutant in done.json["mutants"]} == {"give_back"}


def test_a_series_of_commits_follows_a_moved_file(repo):
    repo.write("shop/pool.py", FIXED)
    repo.commit()
    move_pool(repo)
    repo.commit()
    series = repo.git("format-patch", "--stdout", "main")
    repo.git("switch", "main")
    assert lines_of(from_diff(series, "x", None)) == {"shop.__init__": {1}, "shop.slots": FIX_LINES}


@pytest.mark.parametrize("flags", [(), ("--no-prefix",)])
def test_paths_with_spaces_and_quotes_are_read(repo, flags):
    for name in ("read me.md", "a b/c b/é.txt", 'say "so".txt'):
        repo.write(name, "words\n")
    repo.write("shop/pool.py", FIXED)
    repo.commit()
    fix = from_diff(diff_of(repo, *flags), "x", None)
    assert lines_of(fix) == {"shop.pool": FIX_LINES}
    assert fix.notes[0].endswith(': a b/c b/é.txt, read me.md, say "so".txt')


def test_a_range_that_ends_at_head_leaves_out_uncommitted_edits(repo):
    repo.write("shop/pool.py", FIXED)
    repo.commit()
    repo.write("shop/pool.py", f"{FIXED}later = 1\n")
    repo.write("shop/__init__.py", "raise SystemExit\n")
    repo.write("shop/new.py", "new = 1\n")
    fix = from_base("main..HEAD", repo.path, None)
    assert lines_of(fix) == {"shop.pool": FIX_LINES}
    assert [change.after for change in fix.changes] == [FILES["shop/__init__.py"], FIXED]


@pytest.mark.parametrize("base", ["main", "main..HEAD", "main..HEAD~1"])
def test_latin_1_files_in_the_range_are_read(repo, base):
    (repo.path / "notes.txt").write_bytes(b"caf\xe9\n")
    (repo.path / "shop/words.py").write_bytes(b"# coding: latin-1\nWORD = 'caf\xe9'\n")
    repo.write("shop/pool.py", FIXED)
    repo.commit()
    repo.commit()
    fix = from_base(base, repo.path, None)
    assert lines_of(fix) == {"shop.pool": FIX_LINES, "shop.words": {1, 2}}
    assert "café" in fix.changes[1].after


def test_a_past_range_is_laid_over_later_commits(repo):
    repo.write("shop/pool.py", FIXED)
    repo.commit()
    repo.write("shop/pool.py", f"import os\n{FIXED}")
    repo.commit()
    (change,) = from_base("main..HEAD~1", repo.path, None).changes
    assert (change.before, change.lines) == (f"import os\n{BROKEN}", {6, 7})


def test_a_hook_s_variables_do_not_turn_git_to_another_checkout(
    repo, tmp_path_factory, monkeypatch
):
    other = tmp_path_factory.mktemp("other")
    subprocess.run(["git", "init", "--quiet", other], check=True)
    repo.write("shop/pool.py", FIXED)
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    assert lines_of(from_base("main", repo.path / "shop", None)) == {"shop.pool": FIX_LINES}


def test_a_loose_script_is_neither_run_nor_mutated(repo, mutate):
    repo.write("shop/pool.py", FIXED)
    repo.write("scratch.py", f"import tools.plot\n{SCRIPT}")
    repo.write("tools/plot.py", SCRIPT)
    done = mutate("--base=main")
    assert (done.returncode, done.json["reverted"]) == (0, "fail")
    assert done.json["notes"][0].endswith(": scratch.py, tools/plot.py")
    assert not (repo.path / "ran").exists()


def test_a_loose_file_is_part_of_the_fix_once_it_is_imported_or_is_the_backend(repo):
    repo.write("shop/pool.py", f"{FIXED}import limits\n")
    repo.write("test_more.py", "from space import first\n")
    repo.write("space/first.py", "from . import second\n")
    for name in ("limits.py", "space/second.py", "engine.py", "scratch.py"):
        repo.write(name, SCRIPT)
    fix = from_base("main", repo.path, None, backend="engine.py:Engine")
    assert set(lines_of(fix)) == {"shop.pool", "limits", "space.first", "space.second", "engine"}


def test_a_script_in_a_patch_is_left_out(repo):
    repo.write("shop/pool.py", FIXED)
    repo.write("tools/plot.py", SCRIPT)
    repo.commit()
    assert lines_of(from_diff(diff_of(repo), "x", None)) == {"shop.pool": FIX_LINES}


def test_a_shard_with_no_mutant_is_no_pass(repo, mutate):
    repo.write("shop/pool.py", FIXED)
    done = mutate("--base=main", "--shard=20/20")
    assert done.returncode == 2
    assert "--shard 20/20 has no mutant" in done.stderr
