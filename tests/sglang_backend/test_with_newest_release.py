"""What the adapter promises, on SGLang 1.0.1: determinism, refusals, forks and the engine's log."""

import functools
import sys

import pytest
from sglang_backend import planted, probes
from sglang_backend.planted import in_worker
from sglang_backend.traffic import EVERY_EVENT, every_event, finish, scenario, submit

import slotsim
from slotsim.backend.releases import locate
from slotsim.backend.sglang.record import RECORD
from slotsim.errors import SlotsimError

pytestmark = pytest.mark.sglang

ONE = scenario(submit("a", "42*70"))


def run(case, **settings):
    return slotsim.run(case, engine="1.0.1", settings=settings)


def test_the_digest_is_the_same_in_another_process_with_another_hash_seed(cli, tmp_path):
    (tmp_path / "case.toml").write_text(EVERY_EVENT)
    done = cli(
        "run",
        "case.toml",
        "--engine",
        locate(RECORD, "1.0.1"),
        "--json",
        env={"PYTHONHASHSEED": "77"},
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.json["digest"] == run(every_event()).digest


def test_a_run_depends_on_neither_earlier_runs_nor_recording():
    first = run(every_event())
    assert planted.run_with("no-unlock", every_event()).findings
    other = run(every_event(), model="swa", tree_core="rust", page_size=16, idle_check=True)
    assert other.digest != first.digest
    assert run(every_event()).digest == first.digest
    assert in_worker(probes.recorded, every_event()).digest == first.digest


@pytest.mark.parametrize("model", ["mamba", "swa"])
def test_reading_the_pools_by_copies_as_on_a_gpu_changes_nothing(model):
    case = scenario(
        submit("a", "42*70", 9), finish("a"), submit("b", "42*99"), sim={"model": model}
    )
    assert in_worker(probes.with_device_copies, case).digest == run(case).digest


def test_the_callers_process_is_left_alone():
    assert run(ONE).verdict == "pass"
    assert "sglang" not in sys.modules


def test_mixed_chunks_priorities_and_policies_are_passed_on():
    case = scenario(
        submit("low", "42*60", 30, priority=0),
        submit("lower", "44*60", 30, priority=-5),
        {"do": "decode", "id": "lower"},
        submit("high", "43*200", 3, priority=50),
        enable_mixed_chunk=True,
        enable_priority_scheduling=True,
        max_running_requests=2,
        radix_eviction_policy="lfu",
    )
    result = run(case)
    assert result.findings == ()
    assert {"mixed-chunk", "preemption"} <= set(result.reached)


@pytest.mark.parametrize("tokens", [4094, 1_000_000])
def test_a_prompt_that_can_never_fit_is_rejected(tokens):
    result = run(scenario(submit("huge", f"42*{tokens}", 1), submit("small", "42*5")))
    assert result.findings == ()
    assert list(result.rejected) == ["huge"]
    assert len(result.outputs["small"]) == 3


def test_an_abort_reaches_only_its_own_request():
    case = scenario(submit("a", "1*9", 9), submit("ab", "2*9", 9), {"do": "abort", "id": "a"})
    assert {name: len(tokens) for name, tokens in run(case).outputs.items()} == {"a": 0, "ab": 9}


def test_a_close_that_sglang_puts_off_is_not_a_leak():
    case = scenario(
        {"do": "open", "session": "s"},
        submit("turn", "42*20", 9, session="s"),
        {"do": "close", "session": "s"},
        enable_streaming_session=True,
    )
    result = run(case)
    assert result.findings == ()
    assert "session-close" in result.reached


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"schedule_polcy": "lpm"}, "Did you mean 'schedule_policy'"),
        ({"retraction_policy": "lenght"}, "Did you mean 'length'"),
        ({"prefill_max_requests": 0}, "prefill_max_requests cannot be 0"),
        ({"enable_lmcache": True}, "enable_lmcache is not supported"),
        ({"pp_size": 2}, "pp_size is not supported"),
        ({"max_uncached_tokens": 9}, "no gate"),
        ({"max_mamba_cache_size": 2}, "will not start.*too small"),
        ({"page_size": 16, "chunked_prefill_size": 100}, "will not start.*chunked_prefill_size"),
        ({"speculative_num_draft_tokens": 4, "enable_mixed_chunk": True}, "changes enable_mixed"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(settings, words):
    with pytest.raises(SlotsimError, match=words):
        run(ONE, **settings)


@pytest.mark.parametrize(
    ("event", "words"),
    [
        ({"do": "drop"}, "cannot drop"),
        ({"do": "refuse", "id": "a", "exit": "schedule"}, "no schedule exit"),
    ],
)
def test_an_event_that_sglang_lacks_is_refused(event, words):
    with pytest.raises(SlotsimError, match=words):
        run(scenario(submit("a", "42*70"), event))


def test_an_unknown_layout_is_named_and_not_blamed_on_the_engine():
    with pytest.raises(SlotsimError, match="quarantine_group may hold slots"):
        in_worker(probes.with_unknown_queue, ONE)


def test_an_error_in_a_stand_in_is_not_a_finding():
    with pytest.raises(SlotsimError, match=r"TypeError.*model/forward\.py"):
        in_worker(probes.with_broken_stand_in, ONE)


def test_a_forks_holder_is_a_leak_until_its_plugin_declares_it():
    (finding,) = in_worker(probes.with_undeclared_reserve, ONE).findings
    assert (finding.kind, finding.pool) == ("leak", "mamba")
    plugin = f"{probes.__file__}:register_reserve"
    assert slotsim.run(ONE, engine="1.0.1", plugins=[plugin]).findings == ()


def test_sglang_can_write_its_own_log_up_to_its_own_leak_check(tmp_path):
    case = scenario(submit("a", "42*200", 1), sim={"idle_check": True})
    work = functools.partial(planted.examine_with, "ping-pong-keep-leak", case)
    assert in_worker(probes.logged, tmp_path / "boot.log", work).findings
    text = (tmp_path / "boot.log").read_text()
    for line in ("server_args=", "Prefill batch", "Scheduler hit an exception", "memory leak"):
        assert line in text
    assert text.count("server_args=") == 1
    assert "slotsim/backend" not in text
