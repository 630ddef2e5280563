"""Refactors of SGLang 1.0.1 are green, and a bug beside one is red."""

import re

import pytest
from refactors import hooked
from refactors.checkouts import COMMON, RELEASE, Change, with_bug, with_twin
from refactors.judging import CLEAN, INSIDE, assert_green_then_red, marked, new_failure, runs_of
from sglang_backend.planted import NEWEST, in_worker

import slotsim
from slotsim.backend.renames.outline import name_of
from slotsim.backend.sglang.record import RECORD
from slotsim.errors import SlotsimError
from slotsim.sim.novelty.known import Keys
from slotsim.sim.novelty.single import Runs
from slotsim.sim.project import Project

pytestmark = [pytest.mark.sglang, pytest.mark.slow]

SCHEDULER = "sglang/srt/managers/scheduler.py"


def test_with_no_base_they_are_all_renamed_at_once(checkout, digest):
    change = with_bug(Change(), f"{COMMON}:checkpoint_kv_cache", INSIDE)
    called = ["available_size", "budget_state", "run_event_loop", "continue_generation"]
    called += ["sample", "init_attention_backends", "UnifiedRadixCache", "AbortReq"]
    names = dict.fromkeys([*map(name_of, in_worker(hooked.hooked)), *called])
    for index, name in enumerate(names):
        change.rename(name, f"refactored_{index}" if name.islower() else f"New{name}")
    renamed = assert_green_then_red(runs_of(checkout, change, base=None), digest)
    assert names.keys() <= set(map(name_of, renamed))


def moved_and_extracted():
    """`release_kv_cache` and a method move under new names, and a donation gets a helper."""
    change = with_bug(Change(), f"{COMMON}:release_kv_cache", INSIDE)
    home = "sglang/srt/mem_cache/retire.py"
    head = "from __future__ import annotations\n"
    head += "from sglang.srt.mem_cache.static_kv_storage import kv_storage_of\n"
    release = change.cut(f"{COMMON}:release_kv_cache")
    overflow = "    from sglang.srt.mem_cache.common import _release_overallocated_kv_indices\n"
    release = release.replace("    owned_kv_len = req", f"{overflow}    owned_kv_len = req")
    change.add(home, head + release + change.cut(f"{SCHEDULER}:Scheduler._drop_unadmitted_match"))
    change.add(COMMON, "\nfrom sglang.srt.mem_cache.retire import release_kv_cache\n")
    change.edit(SCHEDULER, "self._drop_unadmitted_match(", "retire._drop_unadmitted_match(self, ")
    change.add(SCHEDULER, "\nfrom sglang.srt.mem_cache import retire\n")
    change.edit(
        COMMON,
        "    up_to = req.extend_end\n",
        "    _publish(req, tree_cache)\n    req.prefix_len = req.extend_end\n\n\n"
        "def _publish(req, tree_cache):\n    up_to = req.extend_end\n",
    )
    return change.edit(COMMON, "published or not.\n    req.prefix_len = req.extend_end\n", "\n")


@pytest.mark.parametrize("base", [RELEASE, None])
def test_one_is_moved_and_another_has_a_helper_extracted(checkout, digest, base):
    change = moved_and_extracted().rename("release_kv_cache", "retire_request")
    change.rename("checkpoint_kv_cache", "publish_progress")
    renamed = assert_green_then_red(runs_of(checkout, change, base), digest)
    assert sorted(renamed.values()) == [
        f"{COMMON}:publish_progress",
        "sglang/srt/mem_cache/retire.py:_drop_unadmitted_match",
        "sglang/srt/mem_cache/retire.py:retire_request",
    ]


def test_a_rename_that_misses_a_caller_is_red(checkout):
    change = Change().rename("check_decode_mem", "decode_fits")
    change.edit(SCHEDULER, "batch.decode_fits()", "batch.check_decode_mem()")
    finding = new_failure(runs_of(checkout, change), CLEAN)
    assert finding.kind == "crash" and "no attribute 'check_decode_mem'" in finding.message


@pytest.mark.parametrize("base", [RELEASE, None])
def test_an_old_fault_is_the_same_after_its_function_and_its_cure_are_renamed(checkout, base):
    stall = slotsim.load(RECORD.faults.with_name("session-holds-last-row.toml"))
    (old,) = Runs(NEWEST, Project(), None).run(stall).result.findings
    change = Change().rename("release_session", "drop_session").rename(old.function, "rest")
    runs = runs_of(checkout, change, base, allow_known=True)
    ruled = runs.run(stall)
    (same,) = ruled.result.inherited if base else ruled.known
    assert old.name and (same.name, same.function, same.formerly) == (
        old.name,
        "rest",
        old.function,
    )
    for function, is_known in ((old.function, True), ("run_batch", False)):
        listed = Runs(runs.target, Project(known=(Keys(kind="stall", function=function),)), None)
        assert bool(listed.run(stall).known) == is_known


def test_lost_stations_are_checked_at_the_wider_step(checkout):
    places = in_worker(hooked.dispensable)
    # These two run from the place of the first.
    apart = [each for each in places if name_of(each) in ("process_input_requests", "on_idle")]
    for lost in (apart, [each for each in places if each not in apart]):
        change = with_bug(Change(), f"{COMMON}:checkpoint_kv_cache", INSIDE)
        for index, place in enumerate(lost):
            with_twin(change, place, f"either_{index}")
        runs = runs_of(checkout, change, base=None)
        clean = runs.run(CLEAN).result
        assert clean.findings == ()
        notes = " ".join(clean.info.unchecked)
        assert set(re.findall(r'register_rename\("(\w+)"', notes)) == set(map(name_of, lost))
        assert new_failure(runs, marked(INSIDE)).kind == "leak"


FIELDS = {"free_pages": "idle_pages", "lock_ref": "pin_count", "swa_released": "window_let_go"}


def with_fields_renamed():
    change = with_bug(Change(), f"{COMMON}:release_kv_cache", INSIDE)
    for old, new in FIELDS.items():
        change.rename(old, new)
    return change


def test_with_a_base_renamed_fields_are_followed(checkout, digest):
    assert_green_then_red(runs_of(checkout, with_fields_renamed()), digest)


def test_each_missing_field_comes_with_the_line_that_maps_it(checkout, digest, tmp_path):
    change, plugin, lines = with_fields_renamed(), tmp_path / "plugin.py", []
    while True:
        plugin.write_text("from slotsim.backend.sglang.forks import *\ndef register():\n pass\n")
        plugin.write_text(plugin.read_text() + "".join(f" {line}\n" for line in lines))
        runs = runs_of(checkout, change, base=None, plugins=(f"{plugin}:register",))
        try:
            assert_green_then_red(runs, digest)
            break
        except SlotsimError as error:
            lines.append(re.search(r"register_rename\(.*\)", str(error))[0])
            assert len(lines) <= len(FIELDS)
    assert sorted(lines) == [f'register_rename("{old}", "{new}")' for old, new in FIELDS.items()]


EVERY_FORM = """
from slotsim.backend.sglang.forks import register_rename


def register():
    register_rename("BaseTokenToKVPoolAllocator.free_pages", lambda self: self.idle_pages)
    register_rename("TreeLock.swa_released", "window_let_go")
    register_rename("lock_ref", "pin_count")
    register_rename("checkpoint_kv_cache", "mem_cache.common:either_a")
    register_rename("_forward_raw", "model_a")
    register_rename("staged_pages", None)
"""


def test_a_plugin_maps_a_field_a_station_and_a_stand_in(checkout, digest, tmp_path):
    change = with_twin(with_fields_renamed(), f"{COMMON}:checkpoint_kv_cache", "either")
    with_twin(change, "sglang/srt/model_executor/model_runner.py:ModelRunner._forward_raw", "model")
    (tmp_path / "plugin.py").write_text(EVERY_FORM)
    plugins = (f"{tmp_path / 'plugin.py'}:register",)
    assert_green_then_red(runs_of(checkout, change, base=None, plugins=plugins), digest)


def test_the_command_line_reports_what_it_followed_and_what_it_lost(checkout, cli, tmp_path):
    change = with_bug(Change(), f"{COMMON}:release_kv_cache", INSIDE)
    with_twin(
        change.rename("release_kv_cache", "retire"), f"{COMMON}:checkpoint_kv_cache", "either"
    )
    (tmp_path / "clean.toml").write_text(
        'events = [{ do = "submit", id = "a", prompt = "7*9", generate = 2 }]'
    )
    flags = ("clean.toml", "--engine", checkout.take(change), "--base", RELEASE)
    done = cli("run", *flags, "--json")
    assert done.returncode == 0
    assert done.json["renamed"] == {f"{COMMON}:release_kv_cache": f"{COMMON}:retire"}
    assert "cannot find checkpoint_kv_cache" in done.json["unchecked"][0]
    done = cli("run", *flags, "--set", f"max_prefill_tokens={INSIDE}")
    assert done.returncode == 1
    assert "followed:" in done.stdout and "not checked: a running request's" in done.stdout
