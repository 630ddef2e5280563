"""Faults planted in SGLang 1.0.1's own functions are caught, each beside a clean control."""

import msgspec
import pytest
from sglang_backend.planted import FAULTS, run_with
from sglang_backend.traffic import finish, scenario, submit

import slotsim

pytestmark = pytest.mark.sglang

HIT = (submit("warm", "42*64", 1), finish("warm"), submit("long", "42*64 43*100", 8))
REFUSED = scenario(*HIT, {"do": "refuse", "id": "long"})
PLAIN = scenario(*HIT, mamba_radix_cache_strategy="no_buffer", hybrid_cache_checkpoints_level=3)
WINDOW = scenario(submit("a", "42*20", 140), sim={"model": "swa"})

CASES = [
    ("refusal-leak", REFUSED, "leak", "mamba", "refuse", "_drop_unadmitted_match"),
    ("donate-and-free", None, "double-owner", "mamba", "donate", "cleanup_after_caching_req"),
    ("refused-donation-leak", None, "leak", "mamba", "donate", "release_kv_cache"),
    ("ping-pong-keep-leak", None, "leak", "mamba", "donate", "release_kv_cache"),
    ("tail-freed-twice", scenario(*HIT), "double-owner", "kv", "donate", "free_kv_row_segments"),
    ("state-not-copied", PLAIN, "content", "mamba", "donate", "checkpoint_kv_cache"),
    ("copy-on-write-forgotten", PLAIN, "content", "kv", "donate", "checkpoint_kv_cache"),
    ("window-freed-early", WINDOW, "content", None, "decode", "process_batch_result_decode"),
]


def on_core(case, core):
    return msgspec.structs.replace(case, sim=msgspec.structs.replace(case.sim, tree_core=core))


@pytest.mark.parametrize("core", ["python", "rust"])
@pytest.mark.parametrize(
    ("fault", "case", "kind", "pool", "station", "function"), CASES, ids=[c[0] for c in CASES]
)
def test_a_fault_is_caught_at_its_station(core, fault, case, kind, pool, station, function):
    case = on_core(case or slotsim.load(fault), core)
    finding = run_with(fault, case).findings[0]
    assert (finding.kind, finding.pool, finding.station) == (kind, pool, station)
    assert finding.function == function
    assert finding.site.startswith("sglang/srt/")
    assert slotsim.run(case, engine="1.0.1").findings == ()


@pytest.mark.parametrize("core", ["python", "rust"])
def test_a_lost_unlock_is_caught_on_both_cores(core):
    findings = run_with("no-unlock", on_core(PLAIN, core)).findings
    assert (findings[0].kind, findings[0].station) == ("lock", "donate")
    assert findings[0].requests == ("warm",)


def test_a_wrong_total_is_caught():
    (finding,) = run_with("total-not-updated", PLAIN).findings
    assert (finding.kind, finding.pool) == ("counter", "mamba")


def test_a_leak_shows_the_line_that_drew_the_slot():
    (finding,) = run_with("refusal-leak", REFUSED).findings
    assert finding.requests == ("long",)
    assert finding.life[-1].after == "nobody"
    assert finding.life[-2].site.startswith(
        "sglang/srt/mem_cache/unified_cache/components/mamba.py"
    )


def test_every_planted_fault_is_used():
    assert FAULTS.keys() == {case[0] for case in CASES} | {"no-unlock", "total-not-updated"}
