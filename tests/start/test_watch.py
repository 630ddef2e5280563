"""--watch tests the code as it is now, whatever was edited and however."""

import py_compile
import re
import shutil
import signal

import pytest
from gate.checkouts import BACKEND, CURE, ENGINE, GATE, LEAKS_AT_FIVE, SCENARIOS, Checkout
from start.watcher import Watcher, edit_unseen

from slotsim.backend.registry import record_named
from slotsim.backend.releases import locate

FREES = "self.free += slots"
HELPED = ENGINE.replace("import sys", "import sys\n\nfrom parts.sizes import KEPT").replace(
    FREES, f"{FREES}[KEPT:]"
)


@pytest.fixture
def checkout(tmp_path):
    return Checkout.of(tmp_path, {"engine.py": ENGINE, **SCENARIOS})


def verdicts(said):
    return re.findall(r"^(pass|FAIL)\b.*?  (\S+\.toml):", said, re.MULTILINE)


def test_each_round_has_the_latest_code_and_the_last_failures_first(checkout):
    sizes = checkout.path / "parts/sizes.py"
    files = {"engine.py": HELPED, "parts/__init__.py": "", "parts/sizes.py": "KEPT = 0\n"}
    for name, text in files.items():
        checkout.write(name, text)
    py_compile.compile(sizes)
    with Watcher(
        checkout.path, "run", "plain.toml", "abort.toml", "--backend", "engine:Engine"
    ) as watch:
        assert verdicts(watch.until()) == [("pass", "plain.toml"), ("FAIL", "abort.toml")]
        checkout.edit(("SLOTS = 8", "SLOTS = (8"))
        assert "SyntaxError" in watch.until()
        checkout.edit(("SLOTS = (8", "SLOTS = 8"), CURE)
        assert verdicts(watch.until()) == [("pass", "abort.toml"), ("pass", "plain.toml")]
        edit_unseen(sizes, "KEPT = 0", "KEPT = 1")
        said = watch.until()
        assert "changed: parts/sizes.py" in said and ("FAIL", "plain.toml") in verdicts(said)
        assert "Traceback" not in watch.stop() and watch.process.returncode == 130
        assert not watch.survivors


@pytest.mark.slow
def test_files_that_come_and_go_are_seen(checkout):
    path = checkout.path
    checkout.write("tests/plain.toml", SCENARIOS["plain.toml"])
    with Watcher(path, "run", "tests", *BACKEND, "--pytest", "test_written.py") as watch:
        assert verdicts(watch.until()) == [("pass", "tests/plain.toml")]
        checkout.write("tests/more/abort.toml", SCENARIOS["abort.toml"])
        assert ("FAIL", "tests/more/abort.toml") in verdicts(watch.until())
        checkout.write("tests/more/abort.toml", SCENARIOS["late-abort.toml"])
        assert ("pass", "tests/more/abort.toml") in verdicts(watch.until())
        (path / "engine.py").rename(path / "away")
        assert "there is no file engine.py" in watch.until()
        (path / "away").rename(path / "engine.py")
        assert len(verdicts(watch.until())) == 2
        checkout.write("pyproject.toml", "[tool.slotsim]\nknwn = []")
        assert "unknown key 'knwn'" in watch.until()


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_edit_ends_a_round_that_hangs_and_no_process_is_left(checkout, how):
    hang = ("SLOTS = 8", "SLOTS = 8\nprint('hanging', flush=True)\n__import__('time').sleep(999)")
    checkout.edit(hang)
    with Watcher(checkout.path, "run", "plain.toml", *BACKEND) as watch:
        watch.until("hanging")
        checkout.edit(hang[::-1])
        said = watch.until()
        assert "That run was stopped" in said and verdicts(said) == [("pass", "plain.toml")]
        checkout.edit(hang)
        watch.until("hanging")
        assert "Traceback" not in watch.stop(how)
        assert not watch.survivors


@pytest.mark.slow
def test_a_search_with_a_base_replays_its_last_finding_before_it_goes_on(checkout):
    checkout.edit(LEAKS_AT_FIVE)
    with Watcher(checkout.path, "fuzz", *GATE, "--runs", 150) as watch:
        (saved,) = set(re.findall(r"\.slotsim/findings/\w+\.toml", watch.until()))
        checkout.edit(("SLOTS = 8", "SLOTS = 9"))
        said = watch.until()
        assert verdicts(said) == [("FAIL", saved)] and " runs, " not in said
        checkout.edit(LEAKS_AT_FIVE[::-1])
        said = watch.until()
        assert verdicts(said) == [("pass", saved)] and re.search(r"^pass.* 150 runs", said, re.M)


@pytest.mark.slow
def test_a_search_that_has_finished_is_not_resumed_after_an_edit(checkout):
    files = {"engine.py": HELPED.replace("parts.sizes", "sizes"), "sizes.py": "KEPT = 0\n"}
    for name, text in files.items():
        checkout.write(name, text.replace(*CURE))
    flags = ("--backend", "engine:Engine", "--out", "out", "--runs", 10, "--workers", 1)
    with Watcher(checkout.path, "fuzz", *flags) as watch:
        assert "leak" not in watch.until()
        checkout.write("sizes.py", "KEPT = 1\n")
        assert "leak" in watch.until()


@pytest.mark.slow
@pytest.mark.sglang
def test_a_checkout_of_sglang_and_a_plugin_are_read_anew(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__", "multimodal_gen")
    shutil.copytree(locate(record_named("sglang"), "1.0.1"), tmp_path / "fork", ignore=ignored)
    common, plugin = tmp_path / "fork/sglang/srt/mem_cache/common.py", tmp_path / "plugin.py"
    plugin.write_text("def register():\n    print('plugin one')\n")
    py_compile.compile(plugin)
    flags = ("--engine", "fork", "--plugin", "plugin.py:register")
    with Watcher(tmp_path, "run", "lazy-donation-starved", *flags) as watch:
        assert "pass  lazy-donation-starved" in watch.until()
        edit_unseen(plugin, "one", "two")
        assert "plugin two" in watch.until()
        edit_unseen(common, "tree_cache.unlock(req.lock)", "pass")
        assert "FAIL  lazy-donation-starved" in watch.until()
        common.unlink()
        assert "cannot import this SGLang" in watch.until()
        watch.stop()
        assert not watch.survivors
    assert not list((tmp_path / "fork").rglob("*.pyc"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(("run", "-"), "standard input"), (("fuzz", "--ray", "nowhere"), "cannot go with --ray")],
)
def test_what_cannot_be_watched_is_refused(cli, arguments, words):
    done = cli(*arguments, "--watch", input="")
    assert done.returncode == 2 and words in done.stderr
