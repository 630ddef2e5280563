"""Each planted fault shows as its incident did, and the engine without it is clean."""

import runpy
from pathlib import Path

import pytest

import slotsim
from slotsim.backend.builtin.faults import FAULTS

INCIDENTS = {
    "refusal-leak": ({"leak"}, "mamba", "refuse", "refuse"),
    "donate-and-free": ({"double-owner"}, "mamba", "donate", "donate_finished"),
    "refused-donation-leak": ({"leak"}, "mamba", "donate", "donate"),
    "ping-pong-keep-leak": ({"leak"}, "mamba", "donate", "donate"),
    "ping-pong-refused-leak": ({"leak"}, "mamba", "donate", "donate"),
    "open-group-dropped": ({"leak"}, "mamba", "admit", "admit"),
    "flush-keeps-group": ({"double-owner"}, "mamba", "flush", "flush"),
    "blind-reclaim": ({"double-free"}, "mamba", "drop", "reclaim_rest"),
    "lazy-sentinel-freed": ({"foreign-id"}, "mamba", "close", "release"),
    "swa-deferred-remap": ({"double-owner", "leak"}, "swa", "donate", "free_group"),
    "window-kept": ({"hoard"}, "swa", "decode", "take_results"),
    "lazy-donation-starved": ({"crash"}, None, "donate", "alloc"),
    "stale-checkpoint": ({"content"}, "mamba", "donate", "donate"),
    "load-back-overtakes": ({"race"}, "kv", "admit", "launch"),
}
"""The kinds, the pool, the station, and the function blamed for the first finding."""


def test_every_fault_of_the_shared_engine_is_listed():
    assert set(INCIDENTS) == {name for name in FAULTS if isinstance(FAULTS[name].part, type)}


@pytest.mark.parametrize("name", INCIDENTS)
def test_red_with_the_fault_and_green_without_on_both_pools(name):
    kinds, pool, station, function = INCIDENTS[name]
    red, green = slotsim.run(name), slotsim.run(name, fault="none")
    assert {finding.kind for finding in red.findings} == kinds
    assert {(finding.pool, finding.station) for finding in red.findings} == {(pool, station)}
    assert red.findings[0].function == function
    assert green.findings == ()
    assert slotsim.run(name, backend="torch").digest == red.digest
    assert slotsim.run(name, backend="torch", fault="none").digest == green.digest


def test_the_donation_is_blamed_and_not_the_bystanders():
    [finding] = slotsim.run("donate-and-free").findings
    assert finding.requests == ("donor",)
    assert finding.site.startswith("backend/builtin/faults.py:")


def test_blind_reclaim_reaches_the_checkpoint_pool_with_int8():
    int8 = {"enable_int8_mamba_checkpoint": True}
    [finding] = slotsim.run("blind-reclaim", settings=int8).findings
    assert (finding.kind, finding.pool) == ("double-free", "checkpoint")
    assert slotsim.run("blind-reclaim", settings=int8, fault="none").findings == ()


@pytest.mark.parametrize(
    ("name", "tally"),
    [
        ("refusal-leak", "30 expected = 4 free + 25 tree + 0 live + 1 lost"),
        ("ping-pong-keep-leak", "30 expected = 11 free + 18 tree + 0 live + 1 lost"),
    ],
)
@pytest.mark.slow
def test_at_the_logged_sizes(name, tally):
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "logged_sizes.py"))
    scenario = benchmark["INCIDENTS"][name]()
    assert [finding.note for finding in slotsim.run(scenario, fault=name).findings] == [tally]
    assert slotsim.run(scenario).findings == ()


def starved_workload(request_count, running, slots, **settings):
    """Waves of 128-token prompts, each followed by its extension to 255."""
    events = []
    for first in range(0, request_count // 2, running):
        for name, tail, generate in [("warm", "", 1), ("long", " 43*127", 32)]:
            wave = {f"{name}{n}": f"{100 + n}*128{tail}" for n in range(first, first + running)}
            events += [
                {"do": "submit", "id": id, "prompt": prompt, "generate": generate}
                for id, prompt in wave.items()
            ]
            events += [{"do": "finish", "id": id} for id in wave]
    config = {
        "mamba_radix_cache_strategy": "extra_buffer_lazy",
        "mamba_track_interval": 128,
        "max_running_requests": running,
        "max_mamba_cache_size": slots,
    }
    sim = {"skip_decode_lock": settings.pop("skip_decode_lock", False)}
    return {"events": events, "sim": sim, "config": config | settings}


WORKLOADS = {
    "1 running, 4 slots": starved_workload(24, 1, 4),
    "speculative": starved_workload(24, 1, 4, speculative_num_draft_tokens=4),
    "1 running, 3 slots": starved_workload(24, 1, 3, skip_decode_lock=True),
    "4 running, 16 slots": starved_workload(96, 4, 16),
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_starved_workloads_pass_and_answer_as_with_twice_the_slots(name):
    workload = WORKLOADS[name]
    tight = slotsim.check(workload)
    twice = {"max_mamba_cache_size": 2 * workload["config"]["max_mamba_cache_size"]}
    assert tight.outputs == slotsim.check(workload, settings=twice).outputs
    assert {len(tokens) for tokens in tight.outputs.values()} == {1, 32}


@pytest.mark.parametrize("name", list(WORKLOADS)[:3])
def test_with_one_running_they_crash_without_the_lock_release(name):
    [finding] = slotsim.run(WORKLOADS[name], fault="lazy-donation-starved").findings
    assert (finding.kind, finding.station, finding.requests) == ("crash", "donate", ("long0",))
    assert "Can not alloc mamba cache" in finding.message
