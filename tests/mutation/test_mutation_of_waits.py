"""A mutant of SGLang that drops a wait is killed by the race that the wait prevents."""

import pytest
from races import barrier

import slotsim

pytestmark = [pytest.mark.sglang, pytest.mark.slow]

BARRIER = "sglang.srt.managers.scheduler:Scheduler._apply_war_barrier"
FENCE = "sglang.srt.managers.cache_controller:HiCacheController.start_loading"

# The load-back's room is made by an eviction, whose slots are still being copied to the host.
WRITE_BACK = """
events = [
  { do = "submit", id = "warm", prompt = "42*64", generate = 1 },
  { do = "finish", id = "warm" },
  { do = "submit", id = "big", prompt = "43*80", generate = 1 },
  { do = "finish", id = "big" },
  { do = "submit", id = "back", prompt = "42*64 44", generate = 1 },
]
sim = { model = "full" }
[config]
enable_hierarchical_cache = true
hicache_write_policy = "write_back"
max_total_tokens = 128
"""


def test_the_barrier_and_the_load_backs_fence_each_have_a_mutant_that_a_race_kills(cli, tmp_path):
    (tmp_path / "prefix.toml").write_text(slotsim.dumps(barrier.SCENARIOS["prefix"]))
    (tmp_path / "back.toml").write_text(WRITE_BACK)
    targets = f"--target={FENCE}", f"--target={BARRIER}"
    flags = "--engine=1.0.1", "--shard=14/22", "--workers=1", "--json"
    done = cli("mutate", "prefix.toml", "back.toml", *targets, *flags)
    assert (done.returncode, done.json["control"]) == (0, "pass")
    kills = [
        (mutant["operator"], by["test"], by["finding"]["race"]["later"]["by"])
        for mutant in done.json["mutants"]
        for by in mutant["by"]
    ]
    assert kills == [
        ("drop-wait", "back.toml", "a load-back"),
        ("drop-wait", "prefix.toml", "the scheduler"),
    ]
