"""The built-in engine's forward takes effect as it completes, on the slots that it declared."""

import numpy as np
import pytest

import slotsim
from slotsim.backend.loading import load
from slotsim.backend.protocol import Engine, Target
from slotsim.sim.runner import execute

BACKENDS = ["reference", "torch"]


def scenario(model):
    return slotsim.loads(
        'events = [{ do = "submit", id = "a", prompt = "7*70", generate = 3 }]\n'
        f'[sim]\nmodel = "{model}"\nlatency_ms = {{ forward = [30, 0] }}\n'
        "[config]\npage_size = 4\nmax_total_tokens = 128"
    )


def contents(backend, pool):
    """A row for each slot. This goes past the census's reader, which may wait for forwards."""
    storage = backend.memory.storage
    if pool == "mamba":
        states = storage.states
        return np.array(states[:, None] if isinstance(states, np.ndarray) else states.conv.tolist())
    return np.array(getattr(storage, pool).tolist()).reshape(-1, 4)


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize(("model", "pool"), [("full", "kv"), ("swa", "swa"), ("mamba", "mamba")])
def test_slots_change_only_at_completion_and_as_declared(name, model, pool):
    engine = load(Target(backend=name))
    backend = engine.build(scenario(model), record=False)
    last, forwards, changed_count = contents(backend, pool), {}, 0

    def observe(moment):
        nonlocal last, changed_count
        completed = [forward for forward in forwards if forward.done]
        declared = {i for f in completed for w in f.writes if w.pool == pool for i in w.ids}
        now = contents(backend, pool)
        assert set(np.flatnonzero((now != last).any(axis=1))) - {0} == declared
        changed_count += len(declared)
        last = now
        forwards.clear()
        forwards.update(dict.fromkeys(backend.lanes.in_flight))
        if len(forwards) == 2:
            earlier, later = (
                {i for access in accesses if access.pool == pool for i in access.ids}
                for accesses in (next(iter(forwards)).writes, list(forwards)[1].reads)
            )
            assert earlier & later

    built = Engine(lambda *_, **__: backend, engine.features)
    result = execute(scenario(model), built, observers=[observe])
    assert not result.findings and changed_count >= 3


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("latency_ms", [0, 500])
def test_a_checkpoint_that_a_forward_will_overwrite_is_found_at_its_donation(name, latency_ms):
    options = {"backend": name, "settings": {"latency_ms": {"forward": latency_ms}}}
    (finding,) = slotsim.run("stale-checkpoint", **options).findings
    assert (finding.kind, finding.station) == ("content", "donate")
    assert slotsim.run("stale-checkpoint", fault="none", **options).verdict == "pass"
