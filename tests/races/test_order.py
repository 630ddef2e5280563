"""Which accesses race, on small engines through the real runner."""

import pytest
from toy_servers import Small

import slotsim
from slotsim.backend.operations import Access, Queue, Space, Stream, Thread, Timer
from slotsim.backend.protocol import Await, Engine, Features
from slotsim.sim.runner import execute

FEATURES = Features(events=frozenset(), refusal_exits=(), keys=frozenset(), situations=frozenset())
ONE, OTHER = [Access("kv", [1])], [Access("kv", [2])]


def races_of(script, sim=""):
    """Run `script` with two streams, as the first turn of a server that has no clients."""
    scenario = slotsim.loads(f"events = []\n[sim]\n{sim}")
    server = Small(scenario)
    streams = Stream(server.lanes, "first"), Stream(server.lanes, "second")
    turns = iter([script])
    server.turn = lambda: (yield from next(turns, lambda *_: ())(*streams) or ())
    findings = execute(scenario, Engine(lambda *_, **__: server, FEATURES)).findings
    assert all(finding.kind == "race" for finding in findings)
    return findings


@pytest.mark.parametrize(
    ("earlier", "later", "is_race"),
    [
        ({"writes": ONE}, {"writes": ONE}, True),
        ({"writes": ONE}, {"reads": ONE}, True),
        ({"reads": ONE}, {"writes": ONE}, True),
        ({"reads": ONE}, {"reads": ONE}, False),
        ({"writes": ONE}, {"writes": OTHER}, False),
        ({"writes": ONE}, {"writes": [Access("mamba", [1])]}, False),
    ],
)
def test_two_accesses_race_if_they_share_a_slot_and_one_writes(earlier, later, is_race):
    def script(first, second):
        first.launch("forward", **earlier)
        second.launch("load", **later)

    assert bool(races_of(script)) == is_race


def test_a_write_of_the_same_contents_is_no_race():
    def script(first, second):
        first.launch("forward", reads=[Access("kv", [1, 2], contents=[7, 8])])
        second.touch(writes=[Access("kv", [2, 1], contents=[9, 7])])

    assert [finding.ids for finding in races_of(script)] == [(2,)]


def by_an_event(first, second, before):
    second.wait_event(first.record_event())


def by_a_stream(first, second, before):
    second.wait_stream(first)


def through_a_third_stream(first, second, before):
    third = Stream(first.lanes, "third")
    third.wait_stream(first)
    second.wait_event(third.record_event())


def by_the_host(first, second, before):
    yield Await(first.record_event())


def by_a_query_that_says_yes(first, second, before):
    yield Await(Timer(first.lanes, 100))
    assert first.query()


def by_a_query_that_says_no(first, second, before):
    assert not first.query()


def by_an_earlier_event(first, second, before):
    second.wait_event(before)


def the_wrong_way_round(first, second, before):
    first.wait_stream(second)


def by_time_alone(first, second, before):
    yield Await(Timer(first.lanes, 100))
    assert not first.in_flight


ORDERS = (by_an_event, by_a_stream, through_a_third_stream, by_the_host, by_a_query_that_says_yes)
NO_ORDERS = (by_a_query_that_says_no, by_an_earlier_event, the_wrong_way_round, by_time_alone)


@pytest.mark.parametrize("forward_ms", [0, 50])
@pytest.mark.parametrize("order", ORDERS + NO_ORDERS)
def test_only_a_wait_orders_whatever_the_latency(order, forward_ms):
    def script(first, second):
        before = first.record_event()
        first.launch("forward", reads=ONE)
        yield from order(first, second, before) or ()
        second.launch("load", writes=ONE)

    found = races_of(script, f"latency_ms.forward = {forward_ms}")
    assert bool(found) == (order in NO_ORDERS)


def test_a_streams_wait_does_not_order_the_host():
    def script(first, second):
        first.launch("write", writes=ONE)
        second.wait_stream(first)
        first.lanes.touch(reads=ONE)

    (finding,) = races_of(script)
    assert finding.race.missing.startswith("the scheduler must wait for the first stream")


@pytest.mark.parametrize("takes_the_ack", [True, False])
def test_a_queue_orders_the_loop_behind_a_thread(takes_the_ack):
    def script(first, second):
        lanes, acks = first.lanes, Queue(first.lanes)
        Thread(lanes, lambda: (lanes.touch(writes=ONE), acks.put(None)))
        yield Await(Timer(lanes, 10))
        if takes_the_ack:
            acks.get()
        lanes.touch(reads=ONE)

    found = [finding.race.earlier.by for finding in races_of(script)]
    assert found == ([] if takes_the_ack else ["a thread"])


@pytest.mark.parametrize(
    ("races", "counted"),
    [
        ("true", ["load", "write", None]),
        ("false", []),
        ('["load"]', ["load"]),
        ('["forward", "write"]', ["write", None]),
    ],
)
def test_a_race_with_a_forward_belongs_to_the_other_sides_lane(races, counted):
    def is_found(lane):
        def script(first, second):
            first.launch("forward", writes=ONE)
            second.touch(writes=ONE, lane=lane)

        return races_of(script, f"races = {races}")

    assert list(filter(is_found, ["load", "write", None])) == counted


@pytest.mark.parametrize(("races", "words"), [('"load"', "a list of lanes"), ('["lod"]', "load")])
def test_a_bad_value_of_races_is_refused(races, words):
    with pytest.raises(slotsim.SlotsimError, match=words):
        slotsim.loads(f"events = []\n[sim]\nraces = {races}")


def test_a_finding_has_both_lines_and_the_wait_that_came_too_soon():
    def script(first, second):
        first.lanes.races.spaces["table"] = Space("req", 10, "the table")
        second.wait_stream(first)
        first.launch("forward", reads=[Access("table", range(20, 26))])
        second.touch(writes=[Access("table", range(24, 30))])

    (finding,) = races_of(script)
    race, start = finding.race, script.__code__.co_firstlineno
    assert (finding.pool, finding.ids) == ("req", (2,))
    assert "writes row 2 of the table at position 4 to 5 while a forward" in finding.message
    places = race.last_wait, race.earlier.frames[0], race.later.frames[0]
    assert [place.line - start for place in places] == [2, 3, 4]
