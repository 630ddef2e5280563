"""The search draws two servers, the gate varies them, and the shrinker takes one away."""

import collections
from functools import partial

import pytest
from msgspec.structs import replace
from sglang_backend.planted import NEWEST
from sglang_backend.traffic import scenario, submit
from two_servers.shrinking import shrunk, shrunk_without_unlock

import slotsim
from slotsim.backend.protocol import Target
from slotsim.backend.sglang.record import RECORD
from slotsim.scenarios.events import Abort, Fail
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.neighbours import neighbours
from slotsim.scenarios.generate.scenarios import draw_scenario, fitted, vary
from slotsim.scenarios.generate.space import CLIENT_EVENTS, Space
from slotsim.scenarios.generate.themes import themes_in
from slotsim.scenarios.reader import read_specimen
from slotsim.scenarios.settings import Sim
from slotsim.scenarios.sides import needs_two_servers
from slotsim.scenarios.simpler import PASSES
from slotsim.scenarios.validate import SIM_KEYS
from slotsim.sim.dispatch import run_on
from slotsim.sim.search.plan import holding, space_for
from slotsim.sim.search.steering import Steering
from slotsim.sim.search.yields import Leads
from slotsim.sim.workers.kept import perform, workers_for


def space_of(**held):
    return Space(
        geometry=RECORD.geometry,
        keys=frozenset({*RECORD.settings, *SIM_KEYS}),
        events=CLIENT_EVENTS | {"fail", "evict", "retract"},
        lanes=("forward", "wire"),
        held=held,
    )


def drawn(space, count):
    return [draw_scenario(seeded(0, run), space) for run in range(count)]


def test_a_default_search_has_some_pairs_and_its_other_scenarios_stay_as_they_were():
    untuned = replace(RECORD.geometry, tune=lambda _: None)  # That is drawn after the pair.
    spaces = (
        replace(each, geometry=untuned) for each in (space_of(), space_of(disaggregated=False))
    )
    both = zip(*(drawn(space, 150) for space in spaces), strict=True)
    singles = [(free, held) for free, held in both if not free.sim.disaggregated]
    assert 120 < len(singles) < 142
    for free, held in singles:
        assert free == held and not any(map(needs_two_servers, free.events))
        assert free.sim.latency_ms.wire is None


def test_pairs_differ_by_side_and_meet_each_failure_of_the_wire():
    pairs = drawn(space_of(disaggregated=True), 200)
    events = [event for each in pairs for event in each.events]
    failures = {(each.call, each.how) for each in events if isinstance(each, Fail)}
    assert {("wire", how) for how in ("miss", "partial", "late", "slow")} <= failures
    assert {("message", "slow"), ("bootstrap", "error")} <= failures
    aborts = collections.Counter((e.side, bool(e.lag_ms)) for e in events if isinstance(e, Abort))
    assert len(aborts) == 5 and min(aborts.values()) > 5
    assert sum("decode.max_total_tokens" in each.config for each in pairs) > 100
    for each in pairs:
        prefill, decode = each.server_configs
        assert prefill["page_size"] == decode["page_size"]
        assert slotsim.loads(slotsim.dumps(each)) == each


def test_a_key_of_one_server_asks_for_two_and_holds_through_every_change():
    space = space_of(**{"decode.max_running_requests": 3})
    for run, each in enumerate(drawn(space, 6)):
        smaller = [other for one_pass in PASSES[:5] for other in one_pass(each, space)]
        for other in (each, vary(seeded(1, run), space, each), *smaller):
            assert other.server_configs[1]["max_running_requests"] == 3


def test_decode_gets_a_tree_only_where_the_held_settings_allow_and_need_one():
    radix = "disaggregation_decode_enable_radix_cache"
    for each in drawn(space_of(disaggregated=True, disable_radix_cache=True), 20):
        assert radix not in each.server_configs[1]
    for each in drawn(space_of(disaggregated=True, enable_hierarchical_cache=True), 20):
        assert each.server_configs[1][radix] and "swa" not in each.sim.model


def test_a_kept_pair_is_not_replayed_where_there_is_one_server():
    pair = read_specimen("source-reused").scenario
    assert fitted(pair, space_of()).config == pair.config
    assert fitted(pair, space_of(disaggregated=False)) is None


def test_neighbours_change_one_servers_loop_and_the_wires_time_but_no_pool():
    near = neighbours(read_specimen("source-reused").scenario, space_of())
    keys = {key for each in near for key in each.config}
    assert {"prefill.disable_overlap_schedule", "decode.disable_overlap_schedule"} <= keys
    assert {each.sim.latency_ms.wire for each in near} > {None}
    assert {each.server_configs[0]["max_total_tokens"] for each in near} == {64}


def test_a_change_to_the_queues_leans_to_two_servers():
    assert "two servers" in themes_in("self.disagg_decode_prealloc_queue.pop()", RECORD.geometry)
    assert "two servers" not in themes_in("self.waiting_queue.pop()", RECORD.geometry)


def test_a_frequent_old_fault_does_not_keep_a_search_from_two_servers():
    steering, pairs = Steering(), drawn(space_of(disaggregated=True), 16)
    singles = drawn(space_of(disaggregated=False), 16)
    for each in (*pairs, *singles):
        steering.see_end(each, RECORD.geometry, at_old_fault=True)
    steering.take_bearing(32, 32, (), Leads())
    bearing = steering.bearing_for(32)
    assert bearing.shuns(singles[0], RECORD.geometry)
    assert not any(bearing.shuns(each, RECORD.geometry) for each in pairs)


@pytest.mark.sglang
@pytest.mark.slow
def test_a_fault_that_needs_no_wire_is_shrunk_to_one_server():
    slow = {"do": "fail", "call": "wire", "how": "slow", "ms": 20}
    events = (slow, submit("a", "42*20", 2, side="prefill", lag_ms=3))
    sim = {"model": "full", "disaggregated": True, "latency_ms": {"wire": 20}}
    case = scenario(*events, sim=sim, decode={"num_reserved_decode_tokens": 4})
    before, found = perform(NEWEST, partial(shrunk_without_unlock, case), 300)
    assert (before.server, found.finding.server) == ("prefill", None)
    assert found.scenario.sim == Sim(model="full") and found.finding.cause == before.cause
    assert [event.side for event in found.scenario.events] == [None]


@pytest.mark.sglang
@pytest.mark.slow
def test_a_fault_of_the_wire_keeps_both_servers():
    case = read_specimen("abort-mid-write").scenario
    target = Target(backend="sglang", engine="0.5.20")
    found = shrunk(workers_for(target), case, run_on(target, case))
    assert found.scenario.sim.disaggregated and found.finding.server == "decode"
    assert len(found.scenario.events) <= len(case.events)


@pytest.mark.sglang
@pytest.mark.slow
def test_drawn_pairs_start_and_are_disturbed_while_a_write_is_pending():
    space = space_for(workers_for(NEWEST), holding({"disaggregated": True, "model": "full"}))
    reached = {name for each in drawn(space, 12) for name in run_on(NEWEST, each).reached}
    assert {"abort-in-write-decode", "abort-in-write-prefill", "preallocation-waits"} <= reached
