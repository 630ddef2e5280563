"""A timeline, unpacked, says what the census said after every step."""

import pickle
import zlib
from collections import defaultdict

import numpy as np
import pytest
from msgspec.structs import replace

from slotsim.backend import loading
from slotsim.backend.protocol import Target
from slotsim.errors import SlotsimError
from slotsim.invariants.holds import holder_name
from slotsim.scenarios.reader import read_specimen
from slotsim.sim.dispatch import run_on
from slotsim.sim.runner import execute
from slotsim.sim.timeline import recorder
from slotsim.sim.timeline.replay import timeline_of

SPECIMENS = (
    *("refusal-leak", "blind-reclaim", "flush-keeps-group", "lazy-sentinel-freed"),
    *("swa-deferred-remap", "refused-donation-leak", "lazy-donation-starved"),
)


def rows_of(packed, width):
    columns = np.frombuffer(zlib.decompress(packed), "<i4").reshape(width, -1)
    return columns.cumsum(axis=1).T.tolist()


def read_plainly(census):
    """Each slot's owners and each node's parent, with no care for speed."""
    pools = {}
    for pool in census.pools:
        owners = defaultdict(list)
        named = [("free", pool.free)]
        named += [(f"tree {e.name}" + " (locked)" * e.locked, e.ids) for e in pool.entries]
        named += [(holder_name(h.party, h.name), h.ids) for h in pool.holds if h.mode != "shared"]
        for name, ids in named:
            for slot_id in ids:
                owners[slot_id].append(name)
        ids = range(pool.first_id, pool.first_id + pool.size)
        pools[pool.name] = [" + ".join(owners[slot_id]) or "nobody" for slot_id in ids]
    names = {index: prefix.name for index, prefix in enumerate(census.prefixes)}
    return pools, {prefix.name: names.get(prefix.parent) for prefix in census.prefixes}


def read_back(timeline, step):
    pools = {}
    for pool in timeline.pools:
        owners = pools[pool.name] = ["free"] * pool.size
        for at, first, count, before, after in rows_of(pool.changes, 5):
            if at <= step:
                assert set(owners[first : first + count]) == {timeline.holders[before].label}
                owners[first : first + count] = [timeline.holders[after].label] * count
    nodes = [span.fact for span in timeline.nodes if span.first <= step <= span.last]
    return pools, {node.name: node.parent for node in nodes}


def both_ways(name, fault):
    scenario, target, seen = read_specimen(name).scenario, Target(fault=fault), []

    def see(moment):
        seen.append(read_plainly(moment.census) if moment.census else seen[-1])

    result = execute(scenario, loading.load(target), observers=[see])
    return seen, pickle.loads(pickle.dumps(timeline_of(target, scenario, result)))


@pytest.mark.parametrize("planted", [True, False])
@pytest.mark.parametrize("name", SPECIMENS)
def test_every_slot_and_node_reads_back_at_every_step(name, planted):
    seen, timeline = both_ways(name, name if planted else None)
    assert (timeline.first_step, len(timeline.steps)) == (1, len(seen))
    for step, expected in enumerate(seen, 1):
        assert read_back(timeline, step) == expected, f"step {step}"


@pytest.mark.parametrize(("limit", "value"), [("MOST_STEPS", 6), ("MOST_ROWS", 30)])
def test_a_run_past_a_limit_keeps_its_end_and_is_still_right(monkeypatch, limit, value):
    monkeypatch.setattr(recorder, limit, value)
    seen, timeline = both_ways("refused-donation-leak", "refused-donation-leak")
    assert 1 < timeline.first_step == len(seen) - len(timeline.steps) + 1
    for step in range(timeline.first_step, len(seen) + 1):
        assert read_back(timeline, step) == seen[step - 1], f"step {step}"


def test_another_runs_timeline_is_refused():
    scenario = read_specimen("refusal-leak").scenario
    result = run_on(Target(), scenario)
    assert timeline_of(Target(), scenario, result).steps
    with pytest.raises(SlotsimError, match="ran differently"):
        timeline_of(Target(), scenario, replace(result, digest="0" * 16))


@pytest.mark.sglang
def test_a_timeline_comes_back_from_sglangs_worker():
    scenario = read_specimen("lazy-sentinel-freed").scenario
    target = Target(backend="sglang", engine="0.5.22")
    result = run_on(target, scenario)
    timeline = timeline_of(target, scenario, result)
    assert len(timeline.steps) == result.steps
    assert {"group", "session"} <= {holder.kind for holder in timeline.holders}
    assert any(call.site.startswith("sglang/srt/") for call in timeline.calls)
