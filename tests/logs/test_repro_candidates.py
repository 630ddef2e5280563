"""`repro` on the built-in engine."""

import pytest
from documented import assert_documented
from logs.log_samples import ARGUMENTS, BATCH, GATED, LEAK, POOLS, WHOLE, read
from msgspec.structs import replace

from slotsim.backend.protocol import Target
from slotsim.errors import SlotsimError
from slotsim.invariants.step import Raised, Site
from slotsim.reports.console import plain_text
from slotsim.reports.repro import repro_json, show_repro
from slotsim.sim.repro import confirm
from slotsim.sim.repro.reproduce import reproduce
from slotsim.sim.repro.symptom import symptom_in
from slotsim.sim.results import Finding
from slotsim.sim.search.plan import Plan

SURPLUS = LEAK.replace("available=11", "available=13")


def repro(log, *, fault=None, runs=4, **settings):
    plan = Plan(runs=runs, out=None)
    return reproduce(read(log), Target(fault=fault), plan, settings=settings)


def candidates(log, **options):
    return repro_json(repro(log, **options))["candidates"]


def starved(running, slots):
    return (
        f"server_args={{'max_running_requests': {running}, 'max_mamba_cache_size': {slots}, "
        "'mamba_radix_cache_strategy': 'extra_buffer_lazy', 'mamba_track_interval': 128}\n"
        "AssertionError: Can not alloc mamba cache\n"
    )


@pytest.mark.slow
def test_the_trail_decides_the_order():
    assert candidates(GATED)[0] == "refusal-leak"
    donated = GATED.replace("LENGTH-GATE", "station=donate").replace("uncached", "cached")
    assert candidates(donated.replace("alloc_cow", "alloc"))[0] == "ping-pong-keep-leak"


@pytest.mark.slow
def test_the_direction_and_the_strategy_rule_faults_out():
    leaks, surpluses = candidates(LEAK), candidates(SURPLUS)
    assert {"ping-pong-keep-leak", "refused-donation-leak"} <= set(leaks)
    assert {"donate-and-free", "blind-reclaim"} <= set(surpluses)
    assert not set(leaks) & set(surpluses)
    under_extra_buffer = candidates(WHOLE)
    assert "ping-pong-keep-leak" in under_extra_buffer
    assert "refused-donation-leak" not in under_extra_buffer


def test_a_setting_overrides_the_log_and_what_it_conflicts_with_is_dropped():
    log = WHOLE.replace("'page_size': 1", "'page_size': 16")
    done = repro(log, mamba_radix_cache_strategy="no_buffer")
    names = [found.target.fault for found in done.reproductions]
    assert "refused-donation-leak" in names
    assert not any("ping-pong" in name for name in names)
    assert "no_buffer needs page_size = 1" in done.setting.dropped["page_size"]


@pytest.mark.slow
def test_the_log_s_traffic_is_evidence():
    log = SURPLUS + "Session closed: s1 (active=0)\n"
    assert candidates(BATCH + log)[0] == "lazy-sentinel-freed"
    assert candidates(BATCH + SURPLUS)[0] != "lazy-sentinel-freed"


def test_a_pool_that_ran_out_is_scaled_by_its_share_and_confirmed_in_a_crowd():
    (found,) = repro(starved(8, 32), fault="lazy-donation-starved", runs=8).reproductions
    small, large = found.scenario, found.at_log_sizes.scenario
    assert (small.config["max_mamba_cache_size"], large.config["max_mamba_cache_size"]) == (4, 32)
    assert len(large.events) == 8 * len(small.events)
    assert not repro(starved(8, 320), fault="lazy-donation-starved", runs=8).reproductions


def test_speculation_maps_to_drafts_and_the_rest_is_dropped_by_name():
    extra = "'speculative_algorithm': 'EAGLE', 'speculative_num_draft_tokens': 3, 'tp_size'"
    done = repro(WHOLE.replace("'tp_size'", extra), fault="ping-pong-keep-leak")
    assert done.reproductions[0].scenario.config["speculative_num_draft_tokens"] == 3
    assert {"model_path", "port", "tp_size", "api_key"} <= set(repro_json(done)["dropped"])
    assert "hush" not in plain_text(show_repro(done))
    assert "speculative_num_draft_tokens" in repro(WHOLE, fault="refusal-leak").setting.absent


KV_ONLY = "[full] total=4099, available=90, evictable=4001, protected=0\n"


def test_the_flags_tell_the_model_and_none_is_dropped_in_silence():
    command = "sglang serve m --max-mamba-cache-size 20 --page-size $P\n"
    done = repro(command + KV_ONLY, fault="refusal-leak", runs=1)
    report = repro_json(done)
    assert report["config"].items() >= {"model": "mamba", "max_mamba_cache_size": 20}.items()
    assert report["dropped"] == ["page_size"]
    assert "--page-size (line 1) was not read" in plain_text(show_repro(done))
    other = repro(command + KV_ONLY, fault="refusal-leak", runs=1, model="full")
    assert "max_mamba_cache_size" in repro_json(other)["dropped"]


def test_the_page_size_that_the_counts_point_to_is_held():
    log = "[swa] total=51200, available=768, evictable=48384, protected=2304\n"
    (found,) = repro(log, fault="swa-deferred-remap").reproductions
    assert found.scenario.config["page_size"] == 256
    assert repro(log, fault="refusal-leak", runs=1, page_size=4).setting.values["page_size"] == 4


def crash(exception, text, function):
    frames = (Site("sglang/srt/mem_cache/tree.py", 7, function),)
    return Finding(kind="crash", message="", frames=frames, raised=Raised(exception, text))


def test_a_plain_traceback_is_matched_by_its_function_and_exception():
    log = 'File "/x/sglang/srt/mem_cache/tree.py", line 90, in evict\n  del x[y]\nKeyError: 41'
    logged = read(log).boot.symptom
    assert symptom_in(logged, [crash("KeyError", "3", "evict")])
    assert not symptom_in(logged, [crash("KeyError", "41", "insert")])
    assert not symptom_in(logged, [crash("KeyError", "41", "evict_host")])
    assert not symptom_in(logged, [crash("IndexError", "41", "evict")])


def test_a_guard_s_message_is_matched_by_its_words():
    logged = read("AssertionError: Mamba release hit lock_ref=0 on node 812").boot.symptom
    assert symptom_in(
        logged, [crash("AssertionError", "Mamba release hit lock_ref=0 on node 2", "f")]
    )
    assert not symptom_in(logged, [crash("AssertionError", "free groups cannot be nested", "f")])


def test_another_symptom_is_not_a_candidate():
    done = repro(SURPLUS, fault="refusal-leak")
    report = repro_json(done)
    assert (report["verdict"], report["candidates"], report["runs"]) == ("pass", [], 4)
    assert "gave another symptom: refusal-leak" in plain_text(show_repro(done))


def test_a_run_that_breaks_a_pool_which_the_log_balances_is_another_symptom():
    state, pages = (Finding(kind="leak", pool=p, ids=(1,), message="") for p in ("mamba", "kv"))
    assert symptom_in(read(LEAK).boot.symptom, [state]) is state
    assert symptom_in(read(LEAK).boot.symptom, [state, pages]) is None


@pytest.mark.parametrize(("misses", "tries"), [(0, 1), (2, 3), (99, 4)])
@pytest.mark.slow
def test_the_search_goes_on_until_a_scenario_fails_at_the_log_s_sizes(monkeypatch, misses, tries):
    tried, real = [], confirm._confirm

    def miss_at_first(*arguments):
        tried.append(arguments)
        return real(*arguments) if len(tried) > misses else None

    monkeypatch.setattr(confirm, "_confirm", miss_at_first)
    (found,) = repro(GATED, fault="refusal-leak", runs=512).reproductions
    assert (len(tried), found.at_log_sizes is not None) == (tries, misses < tries)


def test_ctrl_c_at_the_log_s_own_sizes_keeps_the_small_scenario(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("slotsim.sim.repro.confirm.run_with", interrupt)
    report = repro_json(repro(GATED, fault="refusal-leak"))
    assert (report["candidates"], report["interrupted"]) == (["refusal-leak"], True)
    assert not report["findings"][0]["confirmed"]


def test_another_symptom_replays_on_the_engine_that_showed_it():
    done = repro(SURPLUS, fault="refusal-leak")
    fork = Target(backend="sglang", engine="/my fork")
    done = replace(done, target=fork, campaigns={None: done.campaigns["refusal-leak"]})
    assert "--engine '/my fork'" in plain_text(show_repro(done))


def test_a_log_with_no_symptom_is_refused():
    with pytest.raises(SlotsimError, match="no symptom to reproduce"):
        repro(ARGUMENTS + POOLS)


def test_the_command_saves_scenarios_that_replay(cli, tmp_path):
    done = cli("repro", "-", "--runs", 2, "--json", "--pytest", "test_it.py", input=GATED)
    assert_documented("repro", done.json)
    first = done.json["findings"][0]
    assert (done.returncode, first["fault"], first["confirmed"]) == (1, "refusal-leak", True)
    again = cli("run", first["scenario_at_log_sizes"], "--json").json
    assert (again["findings"][0]["kind"], again["config"]["max_mamba_cache_size"]) == ("leak", 20)
    assert "def test_" in (tmp_path / "test_it.py").read_text()
