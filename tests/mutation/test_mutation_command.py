"""`slotsim mutate` on a small package of a user's, judged by their pytest tests."""

import difflib
import subprocess
from xml.etree import ElementTree

import pytest
from documented import assert_documented

BROKEN = """\
LIMIT = 1


def give_back(pool, slot):
    pool.append(slot)
    return pool
"""
FIXED = BROKEN.replace("    pool.append(slot)", "    if slot >= 0:\n        pool.append(slot)")
GOOD_TESTS = """\
from shop import give_back

def test_a_slot():
    assert give_back([], 0) == [0]

def test_the_sentinel():
    assert give_back([], -1) == []
"""


def diff_of(before, after, path="python/shop.py"):
    sides = (text.splitlines(True) for text in (before, after))
    return "".join(
        difflib.unified_diff(*sides, f"a/{path}" if before else "/dev/null", f"b/{path}")
    )


@pytest.fixture
def mutate(cli, tmp_path):
    def run(*arguments, **files):
        for name, text in files.items():
            (tmp_path / ".".join(name.rsplit("_", 1))).write_text(text)
        # Others' plugins would be loaded again for each mutant.
        return cli("mutate", "--hunt=0", *arguments, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})

    return run


def outcomes(done):
    return {mutant["change"]: mutant["outcome"] for mutant in done.json["mutants"]}


def test_an_unapplied_patch_with_its_own_test_is_proved_and_no_file_changes(mutate, tmp_path):
    patch = diff_of(BROKEN, FIXED) + diff_of("", GOOD_TESTS, "test/test_shop.py")
    arguments = ("--diff=fix.diff", "--tests=test/test_shop.py", "--json", "--html=out.html")
    done = mutate(*arguments, shop_py=BROKEN, fix_diff=patch)
    assert (done.returncode, done.json["control"], done.json["reverted"]) == (0, "pass", "fail")
    assert set(outcomes(done).values()) == {"killed"}
    assert_documented("mutate", done.json)
    by = {each["change"]: [one["test"] for one in each["by"]] for each in done.json["mutants"]}
    assert (
        by["always: slot >= 0"]
        == by["undo: if slot >= 0:"]
        == ["test/test_shop.py::test_the_sentinel"]
    )
    assert (tmp_path / "shop.py").read_text() == BROKEN
    names = {path.name for path in tmp_path.iterdir()} - {"__pycache__"}
    assert names == {"fix.diff", "out.html", "shop.py"}
    assert "always: slot &gt;= 0" in (tmp_path / "out.html").read_text()


def test_a_test_that_only_the_patch_has_keeps_its_conftest_and_settings(mutate, tmp_path):
    fixture = "import pytest\n\n@pytest.fixture\ndef {}(): ...\n".format
    (tmp_path / "test").mkdir()
    (tmp_path / "test" / "conftest.py").write_text(fixture("inner"))
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --strict-markers\nmarkers = ours\n")
    more = "\nimport pytest\n\n@pytest.mark.ours\ndef test_more(inner, outer, pytestconfig):\n"
    more += "    assert pytestconfig.inipath.name == 'pytest.ini'\n"
    patch = diff_of(BROKEN, FIXED) + diff_of("", GOOD_TESTS + more, "test/test_shop.py")
    files = {"shop_py": BROKEN, "fix_diff": patch, "conftest_py": fixture("outer")}
    done = mutate("--diff=fix.diff", "--tests=test/test_shop.py", "--json", **files)
    assert (done.returncode, done.json["control"]) == (0, "pass")
    assert not (tmp_path / "test" / "test_shop.py").exists()


def test_a_green_revert_is_the_headline(mutate, tmp_path):
    done = mutate(
        *("--diff=fix.diff", "--tests=test_shop.py -k a_slot", "--junit=out.xml"),
        shop_py=FIXED,
        fix_diff=diff_of(BROKEN, FIXED),
        test_shop_py=GOOD_TESTS,
    )
    assert done.returncode == 1
    assert "FAIL  The tests do not show the bug" in done.stdout
    assert "+    if True:" in done.stdout
    cases = ElementTree.parse(tmp_path / "out.xml").iter("testcase")
    failed = {case.get("name") for case in cases if case.find("failure") is not None}
    assert failed == {"reverted", "give_back: always: slot >= 0", "give_back: undo: if slot >= 0:"}


def test_a_red_control_stops_it(mutate):
    arguments = ("--target=shop:give_back", "--tests=test_shop.py", "--json")
    done = mutate(*arguments, shop_py=BROKEN, test_shop_py=GOOD_TESTS)
    assert (done.returncode, done.json["control"], done.json["mutants"]) == (2, "fail", [])
    assert done.json["control_by"][0]["test"] == "test_shop.py::test_the_sentinel"


def test_a_change_outside_functions_is_reverted_and_undone_by_importing_it(mutate):
    fixed = BROKEN.replace("LIMIT = 1", "LIMIT = 2")
    done = mutate(
        *("--diff=fix.diff", "--tests=test_shop.py", "--json"),
        shop_py=fixed,
        fix_diff=diff_of(BROKEN, fixed),
        test_shop_py="from shop import LIMIT\ndef test_limit():\n    assert LIMIT == 2\n",
    )
    assert (done.json["reverted"], outcomes(done)) == ("fail", {"undo: LIMIT = 2": "killed"})
    assert done.json["unmutated"] == [{"site": "shop.py:1", "text": "LIMIT = 2"}]


DRAIN = """\
import os

def drain(queue):
    while queue:
        queue.pop()
    for _ in queue:
        os._exit(3)

def check(queue):
    return os._exit(3) if queue else None

def unused(pool):
    pool.free()
"""


@pytest.mark.slow
def test_a_hang_or_a_death_costs_only_its_mutant_and_unreached_is_kept_apart(mutate):
    done = mutate(
        *("--target=shop", "--tests=test_shop.py", "--json", "--workers=2"),
        shop_py=DRAIN,
        test_shop_py="import shop\ndef test_it():\n    shop.drain([1])\n    shop.check([])\n",
    )
    found = {each["change"]: each for each in done.json["mutants"]}
    assert found["drop: queue.pop()"]["outcome"] == "timeout"
    assert found["negate: queue"]["outcome"] == "killed"
    assert found["negate: queue"]["by"][0]["kind"] == "died"
    assert found["never: queue"]["outcome"] == "survived"
    assert found["drop: pool.free()"]["outcome"] == "not-reached"
    # Its statement runs, and its half of the expression does not.
    assert found["4 for 3: return os._exit(3) if queue else None"]["outcome"] == "not-reached"


KILLED_ONCE = """\
import os, pathlib, signal, shop

def test_it():
    calls = pathlib.Path("calls")
    calls.write_text(calls.read_text() + "x" if calls.exists() else "x")
    shop.unused(type("Pool", (), {"free": list}))
    if calls.read_text() == "xx":  # The first mutant's run, after the control's.
        os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_test_process_that_is_killed_once_kills_no_mutant(mutate, tmp_path):
    arguments = ("--target=shop:unused", "--tests=test_shop.py", "--hunt=0", "--json")
    done = mutate(*arguments, shop_py=DRAIN, test_shop_py=KILLED_ONCE)
    outcomes = [each["outcome"] for each in done.json["mutants"]]
    assert (done.returncode, set(outcomes)) == (1, {"survived"})
    assert len((tmp_path / "calls").read_text()) == len(outcomes) + 2


def test_an_accepted_survivor_does_not_fail_the_run_and_shards_share_the_mutants(mutate):
    accepted = """
        [[tool.slotsim.accepted_mutants]]
        function = "give_back"
        change = "always: slot >= 0"
        reason = "No caller has a sentinel."
    """
    arguments = ("--target=shop:give_back", "--tests=test_shop.py -k a_slot", "--json")
    files = {"shop_py": FIXED, "test_shop_py": GOOD_TESTS}
    done = mutate(*arguments, "--shard=2/4", **files)
    assert (done.returncode, [each["number"] for each in done.json["mutants"]]) == (1, [2, 6])
    done = mutate(*arguments, "--shard=2/4", pyproject_toml=accepted)
    assert (done.returncode, outcomes(done)["always: slot >= 0"]) == (0, "survived")


def test_a_flaky_test_kills_nothing(mutate):
    flaky = """\
import os, shop

def test_it():
    is_first = not os.path.exists("ran")
    open("ran", "w").close()
    assert is_first and shop.give_back([], 0)
"""
    arguments = ("--target=shop", "--tests=test_shop.py", "--json", "--shard=1/99")
    done = mutate(*arguments, shop_py=FIXED, test_shop_py=flaky)
    assert (done.returncode, list(outcomes(done).values())) == (1, ["not-reached"])
    assert "test_it is flaky" in done.json["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--diff=shop.py --target=shop", "exactly one way"),
        ("--diff=shop.py", "not a unified diff"),
        ("--base=main", "needs the engine's git checkout"),
        ("--target=shop:giveback", "Did you mean 'give_back'?"),
        ("--target=shop --tests=absent.py", "file or directory not found: absent.py"),
        ("--target=backend.builtin.states --backend=sglang", "built-in engine"),
        ("--target=shop --backend=torch --device=cuda", "Use --device cpu"),
    ],
)
@pytest.mark.slow
def test_bad_input(mutate, arguments, words):
    done = mutate(*arguments.split(), shop_py=FIXED)
    assert done.returncode == 2
    assert words in done.stderr


@pytest.mark.slow
def test_a_range_of_commits_and_a_patch_on_standard_input_are_the_same_fix(mutate, cli, tmp_path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run([*git, "init", "-q"], cwd=tmp_path, check=True)
    for text in (BROKEN, FIXED):
        (tmp_path / "shop.py").write_text(text)
        for arguments in (["add", "shop.py"], ["commit", "-qm", "Change"]):
            subprocess.run([*git, *arguments], cwd=tmp_path, check=True)
    flags = ("--tests=test_shop.py", "--json")
    ranged = mutate("--base=HEAD~1..HEAD", *flags, test_shop_py=GOOD_TESTS)
    piped = cli("mutate", "--diff", "-", *flags, input=diff_of(BROKEN, FIXED))
    assert (ranged.returncode, ranged.json["reverted"]) == (0, "fail")
    assert (piped.json["reverted"], outcomes(piped)) == ("fail", outcomes(ranged))
