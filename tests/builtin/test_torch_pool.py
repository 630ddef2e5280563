"""The torch pool is a real one, and keeps to its device. Only the last test needs a GPU."""

import itertools

import pytest
import torch
from builtin.traffic import draw_scenario, with_host_tier
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import slotsim
from slotsim.backend.builtin.adapter import BuiltIn
from slotsim.backend.builtin.census import take_census
from slotsim.backend.builtin.config import resolve
from slotsim.backend.builtin.loader import load
from slotsim.backend.builtin.parts import Parts
from slotsim.backend.builtin.torch_device import Device
from slotsim.backend.builtin.torch_pool import TorchMemory
from slotsim.backend.protocol import Engine, Info, Target, Turn
from slotsim.errors import SlotsimError
from slotsim.invariants.step import Step
from slotsim.scenarios.events import Message
from slotsim.sim.runner import execute

TORCH = load(Target(backend="torch"))
REQUEST = 'events = [{ do = "submit", id = "a", prompt = "7*100", generate = 8 }]\n'
INT8 = "[config]\nenable_int8_mamba_checkpoint = true"
SWA = '[sim]\nmodel = "swa"'


def run_and_corrupt(settings, corrupt):
    """Corrupt the engine after its first donation. Give the findings, and that step's number."""
    scenario = slotsim.loads(REQUEST + settings)
    backend = TORCH.build(scenario, record=False)
    corrupted_at = []

    def observe(moment):
        if moment.step.station == "donate" and not corrupted_at:
            corrupted_at.append(moment.number)
            corrupt(backend)

    engine = Engine(lambda scenario, record: backend, TORCH.features)
    return execute(scenario, engine, observers=[observe]).findings, corrupted_at[0]


def repeat_a_free_id(backend):
    ids = backend.cache.pools["mamba"].free_list.ids
    ids[-1] = ids[-2]


def free_the_dummy_page(backend):
    backend.cache.pools["kv"].free_list.ids[-1] = 0


def bump_cached(tensor_name):
    def corrupt(backend):
        [node] = backend.cache.tree.nodes()
        getattr(backend.memory.storage.cached_states, tensor_name)[node.state, 0] += 100

    return corrupt


def bump_page(pool):
    def corrupt(backend):
        page = backend.cache.tree.nodes()[-1].pages[-3:-2]
        slot = backend.memory.windows_of(page) if pool == "swa" else page
        getattr(backend.memory.storage, pool)[slot] += 1

    return corrupt


@pytest.mark.parametrize(
    ("settings", "corrupt", "expected"),
    [
        ("", lambda backend: None, set()),
        ("", repeat_a_free_id, {("double-free", "mamba"), ("leak", "mamba")}),
        ("", free_the_dummy_page, {("foreign-id", "kv"), ("leak", "kv")}),
        ("", bump_cached("conv"), {("content", "mamba")}),
        ("", bump_cached("temporal"), {("content", "mamba")}),
        (INT8, bump_cached("temporal"), {("content", "checkpoint")}),
        ("", bump_page("kv"), {("content", "kv")}),
        (SWA, bump_page("swa"), {("content", "swa")}),
    ],
)
def test_a_tensor_corrupted_behind_the_engines_back_shows_at_the_next_step(
    settings, corrupt, expected
):
    findings, step = run_and_corrupt(settings, corrupt)
    assert {(finding.kind, finding.pool) for finding in findings} == expected
    assert all(finding.step == step + 1 for finding in findings)


def test_a_census_is_one_transfer(monkeypatch):
    transfers = []
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: transfers.append(1) or tensor)
    assert execute(draw_scenario(1), TORCH).steps == len(transfers)


class MetaDevice(Device):
    """Its tensors have no values, so reading one raises. Forwards all pick the same token."""

    uploading = False

    def upload(self, values):
        self.uploading = True
        tensor = super().upload(values)
        self.uploading = False
        return tensor

    def download(self, tensor):
        return lambda: [12] * len(tensor)


class HostTensors(TorchDispatchMode):
    """Notes each operation, outside an upload, that takes or makes a tensor on the host."""

    def __init__(self, device):
        super().__init__()
        self.device, self.operations = device, []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        tensors = [leaf for leaf in tree_leaves((args, kwargs, result)) if torch.is_tensor(leaf)]
        if not self.device.uploading and not all(tensor.is_meta for tensor in tensors):
            self.operations.append(str(operation))
        return result


def run_on_meta(scenario, memory_type=TorchMemory):
    """Send one message a turn. Give the situations reached and the operations on the host."""
    device, settings, reached = MetaDevice("meta"), resolve(scenario), set()
    messages = (event for event in scenario.events if isinstance(event, Message))
    with HostTensors(device) as watch:
        info = Info(backend="torch", engine="built-in")
        backend = BuiltIn(info, settings, memory_type(settings, device), Parts(), record=False)
        for message in itertools.chain(messages, [None] * 4):
            while not isinstance(signal := backend.step(0), Turn):
                if isinstance(signal, Step):
                    assert signal.crash is None, signal.crash.message
                    reached.update(signal.reached)
            if message is not None:
                backend.send(message)
        cache, queues = backend.cache, backend.scheduler.queues
        requests = queues.running + queues.waiting
        take_census(cache, cache.tree.nodes(), requests, queues.sessions.values())
    return reached, watch.operations


def test_every_tensor_is_on_the_pools_device_and_no_value_is_read():
    everything = set()
    for scenario in [slotsim.load("swa-deferred-remap"), *map(draw_scenario, range(12))]:
        reached, on_the_host = run_on_meta(scenario)
        assert on_the_host == [], slotsim.dumps(scenario)
        everything |= reached
    assert everything >= {
        *["copy-on-write", "track-boundary", "donation-running", "donation-finished"],
        *["window-remap", "mixed-chunk", "speculative-overshoot", "eviction-mamba"],
    }


def test_the_meta_run_sees_a_host_index_and_a_read():
    class HostIndex(TorchMemory):
        def clear_states(self, slots):
            self.storage.states.conv[torch.zeros(1, dtype=torch.int64)].zero_()

    class Read(TorchMemory):
        def clear_states(self, slots):
            slots.item()

    assert "aten.index.Tensor" in run_on_meta(slotsim.loads(REQUEST), HostIndex)[1]
    with pytest.raises(AssertionError, match="meta tensor"):
        run_on_meta(slotsim.loads(REQUEST), Read)


def test_cuda_without_a_gpu_gets_a_remedy(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SlotsimError, match="Use --device cpu"):
        load(Target(backend="torch", device="cuda"))


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_streams_and_graphs_change_no_digest():
    on_cuda, reference = load(Target(backend="torch", device="cuda")), load(Target())
    for seed in range(100):
        for scenario in (draw_scenario(seed), with_host_tier(seed)):
            assert execute(scenario, on_cuda).digest == execute(scenario, reference).digest


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_host_tier_is_pinned_and_its_copies_have_streams_of_their_own():
    engine = load(Target(backend="torch", device="cuda"))
    copies = engine.build(with_host_tier(0), record=False).memory.copies
    assert copies.host_pages.is_pinned() and copies.host_states.is_pinned()
    streams = [*copies.device.streams.values(), torch.cuda.default_stream()]
    assert len({stream.cuda_stream for stream in streams}) == 4
