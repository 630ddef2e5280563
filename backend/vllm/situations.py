"""The situations that a run on vLLM comes into, which a search counts and steers by."""

from collections.abc import Mapping, Sequence
from typing import Any

from slotsim.backend.vllm.worker.model import Query
from slotsim.backend.vllm.worker.runner import Runner
from slotsim.invariants.situations import OF_BLOCKS, at_prefill
from slotsim.invariants.step import Output
from slotsim.scenarios.events import Submit

OFFERED = frozenset(
    {"prefix-hit", "refusal", "chunked-prefill", "mixed-chunk", "donation-finished"}
    | {"eviction-kv", "eviction-mamba", "eviction-swa", "window-freed", "track-boundary"}
    | {"retraction", "preemption", "abort-waiting", "abort-running", "abort-all", "rejection"}
    | {"stop-token", "speculative-overshoot", "pause", "flush"}
    | {"parallel-samples", "ignore-eos", "cache-salt", "logprob-start"}
    | {"write-through", "load-back", "load-back-state", "load-back-window", "abort-in-flight"}
    | OF_BLOCKS.keys()
)


class Situations:
    def __init__(self, scheduler: Any, runner: Runner) -> None:
        self._scheduler, self._runner = scheduler, runner
        self._managers = scheduler.kv_cache_manager.coordinator.single_type_managers
        self._reached: dict[str, None] = {}
        self._flush_count = 0
        self._watch_evictions(scheduler.kv_cache_manager.block_pool)

    def note(self, name: str, *, when: object = True) -> None:
        if when:
            self._reached[name] = None

    def take(self) -> tuple[str, ...]:
        self.note("deferred-free", when=self._scheduler.deferred_frees)
        reached, self._reached = tuple(self._reached), {}
        return reached

    def see_admission(self, request: Any, allocated: Mapping[str, Any]) -> tuple[str, ...]:
        """`allocated` has the keywords of `allocate_slots`. This gives the step's variant."""
        local = allocated.get("num_new_computed_tokens", 0)
        external = allocated.get("num_external_computed_tokens", 0)
        self.note("prefix-hit", when=local)
        self.note("resume-with-hit", when=request.num_preemptions and (local or external))
        self.note("hit-then-load", when=local and external)
        is_partial = any(local % group.block_tokens for group in self._runner.groups)
        self.note(
            "partial-hit", when=is_partial and self._scheduler.cache_config.enable_prefix_caching
        )
        ways = {"hit": local, "load": external, "resumed": request.num_preemptions}
        return tuple(way for way, applies in ways.items() if applies)

    def see_preemption(self, request: Any, *, is_for_memory: bool) -> None:
        outranked = any(other.priority < request.priority for other in self._scheduler.running)
        self.note("retraction")
        self.note("preemption", when=is_for_memory and outranked)
        self.note("retraction-in-flight", when=request.num_output_placeholders)

    def see_launch(self, batch: Any, queries: Sequence[Query], sent: Mapping[str, Submit]) -> None:
        self.note("block-copy", when=batch.kv_cache_block_copies)
        self.note("mixed-chunk", when=len({q.start < q.row.known_count for q in queries}) > 1)
        for row, start, end, drafts in queries:
            self.note("chunked-prefill", when=end < row.known_count)
            self.note("draft-rejected", when=drafts and row.computed < end)
            if len(row.starts) == 1 and row.name in sent:
                self._reached |= dict.fromkeys(at_prefill(sent[row.name]))
            for group, manager in zip(self._runner.groups, self._managers, strict=True):
                size, table = group.block_tokens, manager.req_to_blocks.get(row.name)
                self.note("window-freed", when=group.window and table and table[0].is_null)
                if group.has_states and start >= row.known_count:
                    self.note("track-boundary", when=row.computed // size > start // size)
        if link := self._runner.link:
            self.note("transfer-awaited", when=link.flush_count > self._flush_count)
            self._flush_count = link.flush_count
            for job in link.started:
                self.note("write-through" if job.is_store else "load-back")
                for group in () if job.is_store else self._runner.groups:
                    self.note("load-back-state", when=group.has_states)
                    self.note("load-back-window", when=group.window)

    def see_outputs(self, outputs: Sequence[Output], queries: Sequence[Query]) -> None:
        drafting = {query.row.name: query for query in queries if query.drafts}
        for output in outputs:
            self.note("donation-finished", when=output.end in ("length", "stop"))
            self.note("stop-token", when=output.end == "stop")
            if output.end and (query := drafting.get(output.request)):
                surplus = query.row.tokens[query.start + 1 + len(output.tokens) :]
                self.note("speculative-overshoot", when=surplus)

    def _watch_evictions(self, pool: Any) -> None:
        evict = pool._maybe_evict_cached_block

        def noting(block: Any) -> Any:
            if block.block_hash is not None:
                group = self._runner.groups[
                    int.from_bytes(block.block_hash[-4:]) % len(self._managers)
                ]
                kind = "mamba" if group.has_states else "swa" if group.window else "kv"
                self.note(f"eviction-{kind}")
            return evict(block)

        pool._maybe_evict_cached_block = noting
