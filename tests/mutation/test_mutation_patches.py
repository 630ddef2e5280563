import difflib
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slotsim.errors import SlotsimError
from slotsim.sim.mutation import diffs, fix, modules, patches

BEFORE = "".join(f"line_{number} = {number}\n" for number in range(30))
AFTER = BEFORE.replace("line_4 = 4\n", "line_4 = 40\nextra = 1\n").replace("line_20 = 20\n", "")


def diff_of(before, after, path="shop.py", context=3):
    sides = (text.splitlines(True) for text in (before, after))
    return "".join(difflib.unified_diff(*sides, f"a/{path}", f"b/{path}", n=context))


def sides_of(on_disk, diff):
    return patches.sides(on_disk, diffs.parse(diff, "fix.diff"), "shop.py")


@pytest.mark.parametrize("on_disk", [BEFORE, AFTER], ids=["not applied", "applied"])
@pytest.mark.parametrize("context", [0, 3])
def test_a_patch_gives_both_sides(on_disk, context):
    sides = sides_of(on_disk, diff_of(BEFORE, AFTER, context=context))
    assert (sides.before, sides.after) == (BEFORE, AFTER)
    assert [hunk.added for hunk in sides.hunks] == [(5, 6), ()]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(["keep", "keep", "add", "remove"]), max_size=30), st.booleans())
def test_any_patch_gives_both_sides(marks, applied):
    before, after = (
        "".join(f"{number}\n" for number, mark in enumerate(marks) if mark != absent)
        for absent in ("add", "remove")
    )
    if before != after:
        sides = sides_of(after if applied else before, diff_of(before, after))
        assert (sides.before, sides.after) == (before, after)


def test_a_patch_fits_a_file_that_has_moved_on():
    def moved(text):
        return "import os\n" * 9 + text.replace("line_1 = 1\n", "line_1 = -1\n")

    sides = sides_of(moved(BEFORE), diff_of(BEFORE, AFTER))
    assert (sides.before, sides.after) == (moved(BEFORE), moved(AFTER))


@pytest.mark.parametrize("applied", [False, True])
def test_the_commits_of_a_pull_request_are_one_fix(applied):
    last = AFTER.replace("extra = 1", "extra = 2")
    series = f"From 1\nSubject: a\n\n{diff_of(BEFORE, AFTER)}\nFrom 2\n\n{diff_of(AFTER, last)}"
    sides = sides_of(last if applied else BEFORE, series)
    assert (sides.before, sides.after) == (BEFORE, last)


def test_a_patch_for_other_code_is_refused():
    with pytest.raises(SlotsimError, match=r"hunk 1 of shop\.py .* fits the engine neither"):
        sides_of(BEFORE.replace("line_4 = 4", "line_4 = 5"), diff_of(BEFORE, AFTER))


@pytest.mark.parametrize(
    ("path", "module"),
    [
        ("python/sglang/srt/mem_cache/common.py", "sglang.srt.mem_cache.common"),
        ("backend/builtin/states.py", "slotsim.backend.builtin.states"),
        ("backend/sglang/loader.py", "slotsim.backend.sglang.loader"),
        ("src/simpy/core.py", "simpy.core"),
        ("scripts/os.py", None),
        ("../simpy/core.py", None),
    ],
)
def test_the_module_of_a_path(path, module):
    assert modules.module_of(path, None) == module


def test_tests_are_left_out_and_other_files_are_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.py").write_text(BEFORE)
    paths = ("shop.py", "test/registered/test_shop.py", "csrc/shop.cu")
    found = fix.from_diff("".join(diff_of(BEFORE, AFTER, path) for path in paths), "x", None)
    assert [change.module for change in found.changes] == ["shop"]
    assert any("csrc/shop.cu" in note for note in found.notes)


def test_a_base_takes_commits_uncommitted_edits_and_new_files(tmp_path, monkeypatch):
    def git(*arguments):
        identity = ("-c", "user.name=a", "-c", "user.email=a@example.com")
        subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)

    def commit(text):
        (tmp_path / "shop.py").write_text(text)
        git("add", "shop.py")
        git("commit", "-m", "a")

    monkeypatch.chdir(tmp_path)
    git("init", "-b", "main")
    commit(BEFORE)
    git("switch", "-c", "fix")
    commit(AFTER)
    git("switch", "main")
    commit(f"# Others' work, after the branch left.\n{BEFORE}")
    git("switch", "fix")
    (tmp_path / "shop.py").write_text(f"{AFTER}uncommitted = 1\n")
    (tmp_path / "helper.py").write_text("new = 1\n")
    (tmp_path / "test_shop.py").write_text("import helper, shop\n")
    helper, shop = fix.from_base("main", tmp_path, None).changes
    assert (helper.before, helper.lines) == ("", {1})
    assert (shop.before, shop.lines) == (BEFORE, {5, 6, 31})
    with pytest.raises(SlotsimError, match="no commit, branch or tag '--output=x'"):
        fix.from_base("--output=x", tmp_path, None)
