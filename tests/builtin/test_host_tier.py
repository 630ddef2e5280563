"""The host tier's rules in docs/ownership.md: what is copied when, and what each wait is for."""

import pytest

import slotsim
from slotsim.backend.builtin.copies import DeviceStream
from slotsim.backend.operations import Operation
from slotsim.errors import SlotsimError

FULL = {"model": "full", "max_total_tokens": 64}
MAMBA = {"max_total_tokens": 64, "max_mamba_cache_size": 6, "mamba_track_interval": 8}
SETTLE = {"do": "wait", "ms": 100}
EVICT = {"do": "evict", "pool": "kv", "count": 64}


def submit(id, prompt, generate=1):
    return {"do": "submit", "id": id, "prompt": prompt, "generate": generate}


def served(id, prompt):
    return [submit(id, prompt), {"do": "finish", "id": id}, SETTLE]


def run(*events, backend="reference", **settings):
    settings = {"enable_hierarchical_cache": True, **settings}
    return slotsim.run({"events": list(events)}, backend=backend, settings=settings, trace=True)


def cached(result, pool, station):
    """How many ids the tree has after each such step."""
    assert result.findings == ()
    return [line.pools[pool][1] for line in result.trace if line.station == station]


def computed(result, id):
    """The tokens that a request, running alone, found no page for."""
    admissions = [line for line in result.trace if line.station == "admit" and id in line.requests]
    return admissions[-1].pools["kv"][2]


@pytest.mark.parametrize("backend", ["reference", "torch"])
@pytest.mark.parametrize(("settings", "pool", "count"), [(FULL, "kv", 16), (MAMBA, "mamba", 1)])
def test_an_evicted_prefix_stays_on_the_host_and_comes_back(backend, settings, pool, count):
    events = [*served("a", "7*16"), EVICT, submit("b", "7*16 8*3")]
    result = run(*events, backend=backend, **settings)
    assert cached(result, pool, "evict") == [0]
    assert cached(result, f"host-{pool}", "evict") == [count]
    assert computed(result, "b") == 3
    without = run(*events, backend=backend, **settings, enable_hierarchical_cache=False)
    assert (computed(without, "b"), without.outputs) == (19, result.outputs)


def test_the_host_evicts_its_oldest_leaf_and_only_to_make_room():
    first = [*served("a", "7*16"), *served("b", "8*16"), *served("c", "9*16"), EVICT]
    result = run(*first, *served("b2", "8*17"), submit("a2", "7*17"), **FULL, hicache_ratio=0.5)
    assert cached(result, "host-kv", "donate")[:3] == [16, 32, 32]
    assert (computed(result, "b2"), computed(result, "a2")) == (1, 17)


def test_a_write_that_cannot_fit_is_given_up_and_evicts_nothing():
    result = run(*served("a", "7*8"), *served("b", "8*20"), **FULL, hicache_ratio=0.25)
    assert cached(result, "host-kv", "donate") == [8, 8]
    assert result.reached["host-full"] == 1


@pytest.mark.parametrize(("event", "left"), [("flush", 0), ("drop", 16)])
def test_a_flush_empties_both_tiers_and_a_drop_the_devices(event, left):
    events = [submit("a", "7*16"), {"do": "finish", "id": "a"}, {"do": event}]
    result = run(*events, **FULL, latency_ms={"write": 50})
    assert (cached(result, "kv", event), cached(result, "host-kv", event)) == ([0], [left])
    assert [line.station for line in result.trace][-3:-1] == ["transfer", event]


def test_an_admission_that_lacks_room_waits_for_the_copy_that_locks_it():
    events = [submit("a", "7*40"), {"do": "finish", "id": "a"}, submit("b", "8*40")]
    result = run(*events, **FULL, latency_ms={"write": 50})
    (eviction,) = (line for line in result.trace if line.station == "evict")
    assert result.findings == () and eviction.time_ms > 50


@pytest.mark.parametrize("latency_ms", [0, 50])
@pytest.mark.parametrize("dropped", [("load", "forward"), ("forward", "load")])
def test_each_wait_of_a_load_back_is_a_race_when_dropped(dropped, latency_ms, monkeypatch):
    def replay():
        settings = {"latency_ms": {"load": latency_ms}}
        return slotsim.run("load-back-overtakes", fault="none", settings=settings).findings

    assert replay() == ()
    wait = DeviceStream.wait_stream
    monkeypatch.setattr(
        DeviceStream,
        "wait_stream",
        lambda self, other: (self.name, other.name) == dropped or wait(self, other),
    )
    (finding,) = replay()
    assert (finding.race.later.lane, finding.race.earlier.lane) == dropped


def test_a_copy_locks_its_slots_until_it_is_seen_to_be_done(monkeypatch):
    events = [submit("a", "7*16"), {"do": "finish", "id": "a"}, EVICT, SETTLE, EVICT]
    settings = FULL | {"latency_ms": {"write": 50}}
    assert cached(run(*events, **settings), "kv", "evict") == [16, 0]
    monkeypatch.setattr(Operation, "query", lambda _: True)
    (finding,) = run(*events, **settings).findings
    assert (finding.kind, finding.pool, finding.station) == ("content", "host-kv", "transfer")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "swa"}, "keeps no windows"),
        ({"enable_int8_mamba_checkpoint": True}, "int8 checkpoints do not go with a host tier"),
        ({"hicache_ratio": 100_000}, "Lower hicache_ratio"),
        ({"hicache_ratio": 0}, "hicache_ratio"),
        ({"hicache_write_policy": "write_back"}, "write_back"),
        ({"store": True}, "no setting 'store'"),
    ],
)
def test_what_the_host_tier_lacks_is_refused(settings, message):
    with pytest.raises(SlotsimError, match=message):
        run(submit("a", "7*8"), **settings)
