"""The worker: it does each batch's work in the order of vLLM's model runner.

The work on the compute stream takes effect as it is launched, as if the GPU were never behind.
Transfers take effect as they complete.
"""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from vllm.v1.outputs import DraftTokenIds, ModelRunnerOutput

from slotsim.backend.operations import Access, Lanes, Operation, Stream
from slotsim.backend.vllm import source
from slotsim.backend.vllm.settings import DEVICE_POOL
from slotsim.backend.vllm.translation import layers_of
from slotsim.backend.vllm.worker import layers
from slotsim.backend.vllm.worker.memory import Group
from slotsim.backend.vllm.worker.model import Model, Query
from slotsim.backend.vllm.worker.rows import Rows, WorkerError
from slotsim.backend.vllm.worker.transfers import Link, link_for
from slotsim.scenarios.settings import Sim


class Launched(NamedTuple):
    output: Any
    forward: Operation | None
    """None for an empty batch, which still zeroes, copies and drives the transfers."""
    queries: Sequence[Query]


class Runner:
    """Its public methods are the calls that the executor makes by name."""

    model: Model
    rows: Rows
    groups: list[Group]
    link: Link | None

    def __init__(self, sim: Sim, lanes: Lanes) -> None:
        self._sim = sim
        self._compute = Stream(lanes, "compute")
        self._config: Any = None
        self._last_batch: Sequence[Query] = ()

    def init_worker(self, vllm_config: Any) -> None:
        self._config = vllm_config
        self._is_first_generation = not getattr(vllm_config, "use_v2_model_runner", True)
        # The second generation leaves rule 7 to its connector, unless a change has moved it up.
        is_moved = source.calls_first(
            "v1/worker/gpu/model_runner.py",
            "execute_model",
            "handle_preemptions",
            "update_requests",
        )
        self._flushes_first = self._is_first_generation or is_moved

    def get_kv_cache_layer_configs(self) -> dict[str, Any]:
        return layers.describe(layers_of(self._sim), self._sim.sliding_window, self._config)

    get_kv_cache_spec = get_kv_cache_layer_configs

    def get_supported_kv_cache_layouts(self) -> list[str]:
        return ["LBNHC", "LBHNC"]

    def get_supported_tasks(self) -> tuple[str, ...]:
        return ("generate",)

    def determine_available_memory(self) -> int:
        cache = self._config.cache_config
        return int(cache.num_gpu_blocks_override * cache.block_size * layers.TOKEN_BYTES)

    def initialize_from_config(self, kv_cache_configs: Sequence[Any]) -> None:
        config = self._config
        self.groups = layers.groups_in(kv_cache_configs[0], self._sim.sliding_window)
        aligns = config.cache_config.enable_prefix_caching
        self.model = Model(
            self.groups, config.num_speculative_tokens, self._sim.accept, aligns=aligns
        )
        self.rows = Rows(
            config.scheduler_config.max_num_seqs,
            config.max_concurrent_batches,
            keeps_preempted=self._is_first_generation,
        )
        self.link = link_for(config.kv_transfer_config, self._compute, self.model.memory)

    def get_simple_cpu_offload_num_cpu_blocks(self) -> int:
        extra = self._config.kv_transfer_config.kv_connector_extra_config
        block_bytes = self._config.cache_config.block_size * layers.TOKEN_BYTES
        return int(extra["cpu_bytes_to_use"] // block_bytes)

    def compile_or_warm_up_model(self) -> SimpleNamespace:
        return SimpleNamespace(language_model=0, encoder=0)

    def take_draft_token_ids(self) -> Any:
        rows = [query.row for query in self._last_batch]
        return DraftTokenIds([row.name for row in rows], [list(row.drafts) for row in rows])

    def synchronize_device(self) -> None:
        for stream in (self._compute, *(self.link.streams if self.link else ())):
            stream.synchronize()

    def sleep(self, level: int = 1) -> None:
        self.synchronize_device()
        self.model.memory.zero(self.model.memory)

    def execute(self, batch: Any) -> Launched:
        link, model, orders = self.link, self.model, batch.kv_connector_metadata
        flushes_first = self._flushes_first
        if link and flushes_first:
            link.before_forward(orders)
        self.rows.update_from(batch)
        self._zero_and_copy(batch)
        queries = model.queries(self.rows, batch)
        model.advance_states(queries)
        if link:
            self._touch()
            if not flushes_first:
                link.before_forward(orders)
        sampled = model.forward(queries)
        if getattr(self._config.speculative_config, "method", None) == "eagle":
            model.look_ahead(queries, self._config.model_config.max_model_len)
        forward = self._launch(batch.total_num_scheduled_tokens) if queries else None
        self._last_batch = queries
        output = _output([query.row.name for query in queries], sampled)
        if link:
            if forward:
                link.store_counts.clear()
            output.kv_connector_output = link.after_forward(orders)
        return Launched(output, forward, queries)

    def _zero_and_copy(self, batch: Any) -> None:
        """Rules 4 and 5."""
        if batch.new_block_ids_to_zero:
            self.model.zero(batch.new_block_ids_to_zero)
            self._touch()
        if copies := [(origin, target) for origin, target in batch.kv_cache_block_copies or ()]:
            origins, targets = map(set, zip(*copies, strict=True))
            if origins & targets and source.says("v1/worker/utils.py", "Chained block copies"):
                raise WorkerError("the worker fails its assertion: Chained block copies")
            self.model.copy(copies)

    def _touch(self) -> None:
        if self.model.written_blocks:
            self._compute.touch(**self._take_accesses(), lane="forward")

    def _launch(self, token_count: int) -> Operation:
        return self._compute.launch("forward", token_count=token_count, **self._take_accesses())

    def _take_accesses(self) -> dict[str, Any]:
        """Only a transfer can race with the compute stream."""
        model, accesses = self.model, {}
        for action, blocks in (("reads", model.read_blocks), ("writes", model.written_blocks)):
            if self.link:
                ids = list(blocks)
                contents = [model.memory[block].identity for block in ids]
                accesses[action] = [
                    Access(DEVICE_POOL, ids, contents=contents if action == "writes" else None)
                ]
            blocks.clear()
        return accesses


def _output(names: list[str], sampled: list[list[int]]) -> Any:
    if source.takes(ModelRunnerOutput, "req_id_to_index"):
        indexes = {name: index for index, name in enumerate(names)}
        return ModelRunnerOutput(names, req_id_to_index=indexes, sampled_token_ids=sampled)
    return ModelRunnerOutput(names, sampled_token_ids=sampled)
