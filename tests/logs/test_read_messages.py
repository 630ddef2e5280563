import doctest

import pytest
from logs.log_samples import (
    ARGUMENTS,
    BATCH,
    GATED,
    LEAK,
    POOLS,
    SAMPLES,
    UNDECIDED,
    WHOLE,
    outcome,
    read,
)

import slotsim.backend.sglang.dialect
from slotsim.backend.sglang.settings import TYPES
from slotsim.errors import SlotsimError

STARVED = "AssertionError: Can not alloc mamba cache\n"


def test_the_example_in_the_docstring():
    assert doctest.testmod(slotsim.backend.sglang.dialect) == (0, 5)


@pytest.mark.parametrize("name", SAMPLES)
def test_each_wording(name):
    text, *expected = SAMPLES[name]
    assert outcome(text) == tuple(expected)
    assert outcome(f"{text}\n" * 3) == tuple(expected)


@pytest.mark.parametrize("name", UNDECIDED)
def test_a_log_that_cannot_decide_says_what_is_missing(name):
    assert outcome(UNDECIDED[name]) == ("unknown", None, None, None)
    assert read(UNDECIDED[name]).boot.symptom.missing


def test_ranks_are_merged_and_source_lines_are_not_repeats():
    log = "".join(
        f"[2026-05-01 10:02:00 TP{rank}] Scheduler hit an exception: Traceback\n"
        '  File "/x/sglang/srt/mem_cache/cache.py", line 9, in cache_unfinished_req\n'
        '    assert slot is not None, "Can not alloc mamba cache"\n' + STARVED
        for rank in range(3)
    )
    boot = read(log).boot
    assert (boot.sighting.repeats, boot.sighting.ranks) == (3, ("TP0", "TP1", "TP2"))
    assert (boot.sighting.line, boot.sighting.functions) == (4, ("cache_unfinished_req",))
    assert boot.others == ()


def test_a_wrong_sum_leads_over_the_exhaustion_that_it_causes():
    boot = read(LEAK + BATCH + STARVED).boot
    assert boot.symptom.verdict == "leak"
    assert [other.symptom.verdict for other in boot.others] == ["exhaustion"]


def test_a_repeat_that_is_cut_short_does_not_lead():
    assert outcome(LEAK + LEAK[: LEAK.index("evictable=28") + 11]) == outcome(LEAK)


def test_the_configuration_is_the_effective_one():
    assert read(WHOLE).boot.config == {
        "chunked_prefill_size": 2048,
        "mamba_radix_cache_strategy": "extra_buffer",
        "max_mamba_cache_size": 40,
        "max_running_requests": 8,
        "max_total_tokens": 4096,
        "page_size": 1,
        "schedule_policy": "fcfs",
        "tp_size": 2,
    }


@pytest.mark.parametrize(
    "line",
    [
        "server_args=ServerArgs(x=<Mode.A: 1>, y=F(a=[1]), z=5 GB, "
        "mamba_scheduler_strategy='no_buffer', page_size=64, enable_mixed_chunk=True)",
        "python -m sglang.launch_server --model-path a/b --page-size=64 \\\n"
        "  --enable-mixed-chunk --mamba-scheduler-strategy no_buffer",
    ],
)
def test_other_forms_of_the_arguments(line):
    assert read(f"{line}\n{LEAK}").boot.config == {
        "enable_mixed_chunk": True,
        "mamba_radix_cache_strategy": "no_buffer",
        "page_size": 64,
    }


def test_every_argument_that_a_backend_takes_is_kept():
    line = ", ".join(f"{name}=1" for name in TYPES)
    assert read(f"server_args=ServerArgs({line})").boot.config.keys() == set(TYPES)


def test_arguments_that_are_cut_short_swallow_nothing():
    for end in range(30, len(ARGUMENTS)):
        assert outcome(f"{ARGUMENTS[:end]}\n{LEAK}") == outcome(LEAK), ARGUMENTS[:end]
    assert (
        "page_size"
        not in read(f"server_args=ServerArgs(tp_size=1, page_size=6\n{LEAK}").boot.config
    )


def test_secrets_are_not_kept_and_nothing_is_evaluated(tmp_path):
    trap = tmp_path / "made"
    reading = read(
        f"server_args=ServerArgs(api_key='hush', session_secret=987654, a=open('{trap}', 'w'), "
        'hicache_storage_backend_extra_config=\'{"password": "hush"}\', page_size=2)\n'
        "sglang serve --admin-api-key 987654\n"
    )
    assert reading.boot.config == {"page_size": 2}
    assert "hush" not in repr(reading)
    assert "987654" not in repr(reading)
    assert not trap.exists()


def test_boots_are_kept_apart():
    second = ARGUMENTS.replace("'page_size': 1", "'page_size': 4") + POOLS + STARVED
    reading = read(WHOLE + second + ARGUMENTS + POOLS)
    assert [boot.symptom.verdict for boot in reading.boots] == ["leak", "exhaustion", "unknown"]
    assert [boot.config["page_size"] for boot in reading.boots] == [1, 4, 1]
    assert [boot.traffic.prefill_batches for boot in reading.boots] == [1, 0, 0]
    assert reading.chosen == 1
    assert read(WHOLE + second, boot=1).boot.symptom.verdict == "leak"
    assert len(read(POOLS + POOLS).boots) == 2
    assert len(read(ARGUMENTS + WHOLE).boots) == 1
    with pytest.raises(SlotsimError, match="no boot 2"):
        read(WHOLE, boot=2)


@pytest.mark.parametrize(
    ("text", "release"),
    [
        ("image: lmsysorg/sglang:v0.5.21-cu130", "0.5.21"),
        (ARGUMENTS, "0.5.19 or later"),
        (ARGUMENTS + "Tree cache initialized: streaming_wrapped=False", "0.5.19 to 0.5.21"),
        ("host sglang:10.0.0.12", None),
    ],
)
def test_the_release(text, release):
    assert read(text).boot.release == release


def test_the_trail_is_the_last_holder_s():
    assert [entry.line for entry in read(GATED).boot.trail] == [2, 4]


def test_the_traffic():
    log = BATCH + BATCH.replace("256", "0") + "Abort running request. req.rid='a'\n"
    traffic = read(log).boot.traffic
    assert (traffic.prefill_batches, traffic.prefix_hit_share, traffic.aborts) == (2, 0.5, 1)
    assert (traffic.longest_prefill_tokens, traffic.most_running) == (812, 2)
