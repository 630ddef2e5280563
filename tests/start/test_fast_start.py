"""What makes the start fast changes no result: deferred imports, and bytecode in the cache."""

import dataclasses
import importlib
import sys
import typing

import pytest
from start import probes
from start.watcher import edit_unseen

from slotsim.backend import bytecode, deferral, overlay
from slotsim.backend.protocol import File, Target
from slotsim.sim.workers.kept import perform, workers_for
from slotsim.sim.workers.protocol import Job, call

HEAVY = """
LIMIT = 3
class Thing: ...
def double(number): return 2 * number
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Whatever a test imports from it, and whichever hooks it adds, are forgotten afterwards."""
    for name in ("meta_path", "path_hooks", "path"):
        monkeypatch.setattr(sys, name, list(getattr(sys, name)))
    monkeypatch.setattr(deferral, "_FINDER", deferral._Finder())
    monkeypatch.setattr(bytecode, "_folder", lambda: tmp_path / "cache")
    (tmp_path / "code").mkdir()
    sys.path.insert(0, str(tmp_path / "code"))
    yield tmp_path / "code"
    for name in ("heavy", "user"):
        sys.modules.pop(name, None)


def user_of_heavy(folder, names):
    (folder / "heavy.py").write_text(HEAVY)
    (folder / "user.py").write_text(f"from heavy import {names}")
    deferral.defer(["heavy", "not_installed"])
    return importlib.import_module("user")


@pytest.mark.parametrize(
    "use",
    [
        lambda user: user.double(2) == 4,
        lambda user: not isinstance(1, user.Thing),
        lambda user: user.Thing.__name__ == "Thing",
    ],
)
def test_a_deferred_package_is_imported_by_its_first_use(folder, use):
    user = user_of_heavy(folder, "Thing, double")
    assert typing.get_args(user.Thing | None) and "heavy" in deferral.waiting()
    assert use(user) and "heavy" not in deferral.waiting()
    assert user.Thing is sys.modules["heavy"].Thing


@pytest.mark.parametrize("overlay_first", [False, True])
def test_a_deferred_package_that_a_change_edits_is_imported_as_edited(folder, overlay_first):
    (folder / "heavy.py").write_text(HEAVY)
    edited = File(str(folder / "heavy.py"), HEAVY.replace("3", "4"))
    hooks = [lambda: deferral.defer(["heavy"]), lambda: overlay.install(Target(files=(edited,)))]
    for install in hooks[:: -1 if overlay_first else 1]:
        install()
    assert importlib.import_module("heavy").LIMIT == 4


def test_packages_that_go_together_are_imported_together(folder):
    for name in ("heavy", "user"):
        (folder / f"{name}.py").write_text(HEAVY)
    deferral.defer(["heavy", "user"], together=True)
    importlib.import_module("heavy")
    assert importlib.import_module("user").LIMIT == 3
    assert not deferral.waiting() and "LIMIT" in vars(sys.modules["heavy"])


def test_a_deferred_class_can_be_derived_from(folder):
    class Mine(user_of_heavy(folder, "Thing").Thing): ...

    assert Mine.__bases__ == (sys.modules["heavy"].Thing,)


def test_a_constant_is_never_a_placeholder(folder):
    assert type(user_of_heavy(folder, "LIMIT").LIMIT) is int


def test_what_is_missing_stays_missing(folder):
    user = user_of_heavy(folder, "triple")
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("not_installed")
    with pytest.raises(AttributeError, match="triple"):
        user.triple(1)


def imported_anew(name):
    sys.modules.pop(name, None)
    return importlib.import_module(name)


def test_a_checkout_is_compiled_once_into_the_cache_and_never_stale(folder, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    (folder / "heavy.py").write_text(HEAVY)
    (folder / "user.py").write_text(HEAVY)
    bytecode.keep_for(folder)
    assert imported_anew("heavy").LIMIT == 3
    with monkeypatch.context() as patch:
        patch.setattr(bytecode._ByText, "source_to_code", None)
        assert imported_anew("user").double.__code__.co_filename == str(folder / "user.py")
    (kept,) = (folder.parent / "cache").glob("*/*")
    kept.write_bytes(kept.read_bytes()[:20])
    assert imported_anew("heavy").LIMIT == 3
    edit_unseen(folder / "heavy.py", "LIMIT = 3", "LIMIT = 4")
    assert imported_anew("heavy").LIMIT == 4
    assert not list(folder.rglob("*.pyc"))


def test_a_fetched_release_gets_bytecode_although_none_is_to_be_written(folder, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (folder / "heavy.py").write_text(HEAVY)
    bytecode.keep_for(folder, is_ours=True)
    imported_anew("heavy")
    assert list(folder.rglob("heavy.*.pyc")) and sys.dont_write_bytecode


def test_a_dataclass_s_methods_are_compiled_once(folder, monkeypatch):
    monkeypatch.setattr(dataclasses, "exec", exec, raising=False)
    bytecode.keep_generated()
    assert dataclasses.make_dataclass("Pair", [("size", int, 1)])().size == 1
    with monkeypatch.context() as patch:
        patch.setattr(importlib.machinery.SourceFileLoader, "source_to_code", None)
        assert dataclasses.make_dataclass("Pair", [("size", int, 2)])().size == 2
    assert dataclasses.make_dataclass("Pair", [("count", int, 3)])().count == 3


@pytest.mark.sglang
def test_a_run_on_sglang_imports_nothing_that_was_deferred():
    newest = Target(backend="sglang", engine="1.0.1")
    # With a warm-up a job has a worker of its own, in which no other test has woken anything.
    job = Job(probes.woken_by_a_run, 600, warm_up=deferral.conceal)
    assert call(workers_for(newest), job) == set()
    assert "launched the Triton kernel" in perform(newest, probes.launch_a_kernel, 60)


@pytest.mark.slow
@pytest.mark.sglang
def test_a_plugin_can_use_what_was_deferred(cli, tmp_path):
    (tmp_path / "plugin.py").write_text(
        "def register():\n"
        "    import torch\n"
        "    from sglang.srt.entrypoints.openai.protocol import UsageInfo\n"
        "    print('tokens', UsageInfo(prompt_tokens=7).prompt_tokens)\n"
        "    print('limit', torch._dynamo.config.recompile_limit > 0)\n"
        "    print(torch.func.vmap(torch.neg)(torch.ones(2)))\n"
    )
    done = cli(
        "run", "lazy-donation-starved", "--engine", "1.0.1", "--plugin", "plugin.py:register"
    )
    assert done.returncode == 0 and "tokens 7\nlimit True\ntensor([-1., -1.])" in done.stderr
