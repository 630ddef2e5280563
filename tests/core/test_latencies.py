"""`[sim] latency_ms` is read, written, set, drawn, varied and shrunk."""

import pytest
from msgspec.structs import replace

import slotsim
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.neighbours import neighbours
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.latencies import Latencies
from slotsim.scenarios.simpler import PASSES, size_of
from slotsim.scenarios.writer import checked_settings, parse_settings, with_settings

PLAIN = 'events = [{ do = "submit", id = "a", prompt = "1*16", generate = 3 }]\n[sim]\n'


def timed(table):
    return slotsim.loads(f"{PLAIN}latency_ms = {table}\n")


def test_it_reads_back_and_can_be_hashed():
    scenario = timed("{ Forward = 0, wire = [1, 2.5] }")
    assert scenario.sim.latency_ms == Latencies(forward=0, wire=(1, 2.5))
    again = slotsim.loads(slotsim.dumps(scenario))
    assert again == scenario and hash(again.sim) == hash(scenario.sim)
    assert "latency_ms" not in slotsim.dumps(slotsim.loads(PLAIN))


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("3", "must be a table of lanes"),
        ("{ froward = 1 }", "in latency_ms, unknown key 'froward'.*forward"),
        *(
            (f"{{ load = {bad} }}", "in latency_ms, load cannot be .* from 0 to .* or a list")
            for bad in ("-1", "[]", "[1, nan]", "inf", "true", '"slow"', "[[1]]", "1e10")
        ),
    ],
)
def test_a_bad_one_is_refused_with_its_line(table, words):
    with pytest.raises(slotsim.SlotsimError, match=f"line 3.*{words}"):
        timed(table)


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        (["latency_ms.forward=[1,2]"], Latencies(forward=(1, 2), load=9)),
        (["sim.latency_ms.load=1", "latency_ms={wire=2}"], Latencies(load=1, wire=2)),
        (["latency_ms={}"], Latencies()),
    ],
)
def test_set_changes_the_lanes_that_it_names(words, wanted):
    settings = checked_settings(parse_settings(words))
    assert with_settings(timed("{ load = 9 }"), settings).sim.latency_ms == wanted


def test_forwards_take_the_times_given_in_turn():
    def virtual_ms(table):
        settings = {"disable_overlap_schedule": True}
        return slotsim.run(timed(table), settings=settings).virtual_ms

    turns_ms = virtual_ms("{ forward = 0 }")
    assert virtual_ms("{ forward = [100, 10] }") == turns_ms + 100 + 10 + 100
    assert virtual_ms("{}") == virtual_ms("{ load = 50 }") == turns_ms + 3 * 4 + 18 / 16


def test_a_search_draws_the_lanes_of_its_engine_unless_they_are_held():
    def drawn(space):
        return [draw_scenario(seeded(0, run), space).sim.latency_ms for run in range(40)]

    free = drawn(Space(lanes=("forward", "load")))
    assert {lane for each in free for lane in each.given()} == {"forward", "load"}
    assert Latencies() in free
    assert set(drawn(Space(held={"latency_ms": Latencies(load=3)}))) == {Latencies(load=3)}


def test_neighbours_vary_them_unless_they_are_held():
    scenario = timed("{ forward = 7 }")
    near = {each.sim.latency_ms.forward for each in neighbours(scenario, Space())}
    assert {None, 1, 7, 20} <= near
    held = Space(held={"latency_ms": scenario.sim.latency_ms})
    assert {each.sim.latency_ms.forward for each in neighbours(scenario, held)} == {7}


def test_the_shrinker_is_offered_fewer():
    scenario = timed("{ forward = 7, load = [1, 20] }")
    offered = {
        each.sim.latency_ms
        for simplify in PASSES
        for each in simplify(scenario, Space())
        if replace(each, sim=scenario.sim) == scenario and size_of(each) < size_of(scenario)
    }
    assert {Latencies(), Latencies(load=(1, 20)), Latencies(forward=7, load=20)} <= offered
