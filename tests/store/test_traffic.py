"""The search draws the tiers and traffic for them, and the shrinker takes them away again."""

import pytest
from sglang_backend.planted import NEWEST
from sglang_backend.traffic import finish, scenario, submit
from store.cases import fail, with_store

import slotsim
from slotsim.backend.protocol import Target
from slotsim.backend.sglang.record import RECORD
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.themes import shares_in
from slotsim.scenarios.settings import Sim
from slotsim.sim.dispatch import run_on
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.search.campaign import Discovery
from slotsim.sim.search.plan import holding, space_for
from slotsim.sim.search.shrink import shrink
from slotsim.sim.workers.kept import workers_for


def drawn(count, target=NEWEST, **held):
    space = space_for(workers_for(target), holding(held))
    return [draw_scenario(seeded(0, run), space) for run in range(count)]


@pytest.mark.sglang
def test_most_of_a_default_search_has_no_tier_and_none_of_their_events():
    scenarios = drawn(300)
    assert 0.1 < sum(each.has_host_cache for each in scenarios) / 300 < 0.3
    assert 0.05 < sum(each.sim.store for each in scenarios) / 300 < 0.15
    for each in scenarios:
        assert each.sim.store or not any(e.do == "fail" and e.is_stores for e in each.events)
        assert each.has_host_cache or "host-" not in slotsim.dumps(each)


@pytest.mark.sglang
@pytest.mark.slow
def test_drawn_traffic_loads_back_and_reads_the_store():
    scenarios = drawn(16, store=True, model="full", enable_streaming_session=False)
    reached = [name for each in scenarios for name in run_on(NEWEST, each).reached]
    assert reached.count("load-back") >= 8 and reached.count("store-hit") >= 3
    assert {"eviction-host", "store-read-short"} <= set(reached)
    assert any(name.startswith("abort-in") for name in reached)


@pytest.mark.sglang
@pytest.mark.slow
def test_a_fault_that_needs_no_tier_is_shrunk_to_a_scenario_with_none():
    events = (fail("write", "slow"), {"do": "evict", "pool": "host-kv", "count": 1})
    config = {"max_total_tokens": 128, "hicache_write_policy": "write_back", "hicache_ratio": 4.0}
    case = with_store(*events, submit("a", "42*120", 1), config=config, store_zero_copy=True)
    result = run_on(NEWEST, case)
    found = Discovery(finding=result.findings[0], scenario=case, result=result)
    shrink(workers_for(NEWEST), found, holding({"page_size": 16}), Oracle().keeps)
    assert found.finding.kind == "stall" and len(found.scenario.events) == 1
    assert found.scenario.sim == Sim(model="full")
    assert not any(key.startswith(("hicache", "enable")) for key in found.scenario.config)


@pytest.mark.parametrize("pool", ["host-kv", "host-mamba"])
def test_the_built_in_engine_evicts_from_its_host_tier(pool):
    def reached(*pressure):
        warm = (submit("warm", "42*128", 1), finish("warm"), {"do": "wait", "ms": 100})
        events = (*warm, {"do": "evict", "pool": "kv", "count": 4096}, *pressure)
        case = scenario(*events, submit("back", "42*128 43"), enable_hierarchical_cache=True)
        result = run_on(Target(), case)
        assert result.findings == ()
        return result.reached.keys() & {"load-back", "eviction-host"}

    assert reached() == {"load-back"}
    assert reached({"do": "evict", "pool": pool, "count": 1}) == {"eviction-host"}


def test_a_broad_change_leans_to_what_it_mentions_most():
    code = "self.prefetch(x)\n" * 60 + "req.session\n" * 2 + "draft\n" * 338
    assert shares_in(code, RECORD.geometry) == {"store": 50, "sessions": 2, "speculation": 50}
