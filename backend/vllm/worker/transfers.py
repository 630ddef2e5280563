"""The worker's side of both offloading connectors: rules 7 and 12."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from vllm.distributed.kv_transfer.kv_connector.v1.offloading.common import OffloadingWorkerMetadata
from vllm.v1.outputs import KVConnectorOutput
from vllm.v1.simple_kv_offload.metadata import SimpleCPUOffloadWorkerMetadata

from slotsim.backend.operations import Access, Operation, Stream
from slotsim.backend.vllm import source
from slotsim.backend.vllm.settings import DEVICE_POOL, HOST_POOL
from slotsim.backend.vllm.worker.memory import Memory
from slotsim.backend.vllm.worker.rows import WorkerError
from slotsim.invariants.accesses import Space

_ONLY_STORES_WAIT = "if self.gpu_to_cpu:\n            # wait for model computation"


@dataclass(slots=True)
class Job:
    number: int
    is_store: bool
    device: list[int]
    host: list[int]
    """For each device block. A chunk of several blocks has so many of these."""
    requests: Sequence[str] = ()
    operation: Operation | None = None


class Link:
    """Each direction is a stream, so its jobs end in order."""

    chunk_blocks = 1

    def __init__(self, compute: Stream, device: Memory) -> None:
        self.host = Memory()
        self.streams = (Stream(compute.lanes, "load"), Stream(compute.lanes, "store"))
        self.started: list[Job] = []
        """Since whoever reports them last emptied this."""
        self.flush_count = 0
        self.store_counts: Counter[int] = Counter()
        """How often each device block has been stored since the last forward or idle step."""
        self._compute, self._device = compute, device
        self._jobs: tuple[deque[Job], deque[Job]] = (deque(), deque())

    @property
    def jobs(self) -> list[Job]:
        """Those that have been submitted, and not yet reported as done."""
        return [*self._jobs[0], *self._jobs[1]]

    def before_forward(self, orders: Any) -> None:
        raise NotImplementedError

    def after_forward(self, orders: Any) -> Any:
        raise NotImplementedError

    def forget_stores(self) -> None:
        """The scheduler has dropped them, so it no longer matters what they read."""

    def _submit(self, job: Job, *, after_compute: bool) -> None:
        stream, device, host = self.streams[job.is_store], list(job.device), list(job.host)
        if len(device) != len(host):
            raise WorkerError(
                f"a transfer has {len(device)} device blocks for {len(host)} on the host"
            )
        if after_compute:
            stream.wait_stream(self._compute)
        if job.is_store:
            self.store_counts.update(device)
            contents = [self._device[block].identity for block in device]
            reads, writes = Access(DEVICE_POOL, job.device, None, contents), Access(HOST_POOL, host)
            origin, target, pairs = self._device, self.host, zip(device, host, strict=True)
        else:
            reads, writes = Access(HOST_POOL, host), Access(DEVICE_POOL, device)
            origin, target, pairs = self.host, self._device, zip(host, device, strict=True)
        job.operation = stream.launch(
            "write" if job.is_store else "load",
            lambda: target.copy_from(origin, pairs),
            reads=[reads],
            writes=[writes],
        )
        self._jobs[job.is_store].append(job)
        self.started.append(job)

    def _wait_for(self, jobs: Sequence[Job]) -> None:
        self.flush_count += any(job.operation and not job.operation.done for job in jobs)
        for job in jobs:
            if job.operation:
                job.operation.wait()

    def _take_ended(self) -> Iterator[Job]:
        for jobs in reversed(self._jobs):
            while jobs and jobs[0].operation and jobs[0].operation.query():
                yield jobs.popleft()


class OffloadingLink(Link):
    """A store holds no reference. The scheduler has it flushed before its blocks are used again."""

    def __init__(self, compute: Stream, device: Memory, chunk_blocks: int) -> None:
        super().__init__(compute, device)
        compute.lanes.races.spaces[HOST_POOL] = Space(HOST_POOL, chunk_blocks)
        self.chunk_blocks = chunk_blocks
        self._unsubmitted: list[Job] = []

    def before_forward(self, orders: Any) -> None:
        flushed = orders.jobs_to_flush or set()
        urgent = [number for number in orders.store_jobs if number in flushed]
        self._unsubmitted += [self._job(n, orders.store_jobs.pop(n), is_store=True) for n in urgent]
        for job in self._unsubmitted:
            self._submit(job, after_compute=True)
        self._unsubmitted = []
        self._wait_for([job for job in self.jobs if job.number in flushed])

    def after_forward(self, orders: Any) -> Any:
        waits = not source.says("v1/kv_offload/cpu/gpu_worker.py", _ONLY_STORES_WAIT)
        for number, order in orders.load_jobs.items():
            self._submit(self._job(number, order, is_store=False), after_compute=waits)
        # A store is submitted a step late, so as not to delay the sampled tokens.
        self._unsubmitted += [self._job(*each, is_store=True) for each in orders.store_jobs.items()]
        ended = list(self._take_ended())
        loaded = {name for job in ended if not job.is_store for name in job.requests}
        done = OffloadingWorkerMetadata({job.number: 1 for job in ended}) if ended else None
        return KVConnectorOutput(finished_recving=loaded or None, kv_connector_worker_meta=done)

    def forget_stores(self) -> None:
        for job in self._jobs[True]:
            job.device.clear()  # The list is that of its declared read.

    def _job(self, number: int, order: Any, *, is_store: bool) -> Job:
        device, host = (order.src_spec, order.dst_spec)[:: 1 if is_store else -1]
        chunks, size = list(map(int, host.block_ids)), self.chunk_blocks
        places: list[int] = []
        for count, first in zip(device.group_sizes, device.block_indices, strict=True):
            skipped = first % size  # A group's first chunk may be taken from its middle on.
            used = -(-(skipped + count) // size) if count else 0
            whole = [chunk * size + at for chunk in chunks[:used] for at in range(size)]
            places += whole[skipped : skipped + count]
            del chunks[:used]
        if chunks:
            raise WorkerError("a transfer has more host chunks than its device blocks fill")
        return Job(number, is_store, list(map(int, device.block_ids)), places, (order.req_id,))


class SimpleLink(Link):
    """Each transfer holds a reference on its blocks. A load waits for nothing."""

    def before_forward(self, orders: Any) -> None:
        if orders.need_flush:
            self._wait_for(self.jobs)

    def after_forward(self, orders: Any) -> Any:
        names = orders.load_event_to_reqs
        if orders.load_cpu_blocks:
            blocks = orders.load_gpu_blocks, orders.load_cpu_blocks
            job = Job(orders.load_event, False, *blocks, names.get(orders.load_event, ()))
            self._submit(job, after_compute=False)
        if orders.store_gpu_blocks:
            blocks = list(orders.store_gpu_blocks), list(orders.store_cpu_blocks)
            self._submit(Job(orders.store_event, True, *blocks), after_compute=True)
        ended = list(self._take_ended())
        loaded = {name for job in ended if not job.is_store for name in names.get(job.number, ())}
        stored = {job.number: 1 for job in ended if job.is_store}
        done = SimpleCPUOffloadWorkerMetadata(stored) if stored else None
        return KVConnectorOutput(finished_recving=loaded or None, kv_connector_worker_meta=done)


def link_for(transfer_config: Any, compute: Stream, device: Memory) -> Link | None:
    if transfer_config is None:
        return None
    if transfer_config.kv_connector == "SimpleCPUOffloadConnector":
        return SimpleLink(compute, device)
    chunk_blocks = transfer_config.kv_connector_extra_config.get("blocks_per_chunk", 1)
    return OffloadingLink(compute, device, chunk_blocks)
