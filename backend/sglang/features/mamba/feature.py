"""Mamba as a feature: its model, layer, pools and situations."""

import math
from typing import Any, ClassVar

from slotsim.backend.sglang.census.holders import record_of
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.features.mamba import sizing
from slotsim.backend.sglang.features.mamba.layer import StateLayer
from slotsim.backend.sglang.features.mamba.pools import NO_SLOT, CheckpointPool, StatePool
from slotsim.backend.sglang.model.configs import ModelKind, Widths
from slotsim.backend.sglang.source import Function, Hook
from slotsim.backend.sglang.stations import hooks
from slotsim.backend.sglang.stations.handovers import has_finished
from slotsim.scenarios.settings import Sim

_CONFIG = {
    "model_type": "qwen3_next",
    "num_hidden_layers": 2,
    "full_attention_interval": 2,
    "linear_conv_kernel_dim": 2,
    # A rank's temporal state has 8 x 4 numbers: one for each bit of a hash.
    "linear_key_head_dim": 4,
    "linear_value_head_dim": 8,
    "num_experts": 2,
    "num_experts_per_tok": 1,
    "moe_intermediate_size": 8,
    "shared_expert_intermediate_size": 8,
}


def _config(_: Sim, widths: Widths) -> dict[str, Any]:
    return _CONFIG | dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), widths.ranks)


class Mamba(Feature):
    models: ClassVar = {"mamba": ModelKind("Qwen3NextForCausalLM", _config)}
    layers = (StateLayer,)
    pools = (StatePool, CheckpointPool)
    situations = frozenset(
        {
            "copy-on-write",
            "refusal-after-hit",
            "donation-refused",
            "donation-empty-pool",
            "track-boundary",
            "track-no-spare-slot",
            "eviction-mamba",
            "stateless-inner-node",
        }
    )

    @staticmethod
    def install() -> None:
        sizing.install()

    def at_admission(self, request: Any) -> tuple[str, str] | None:
        drew_slot = record_of(request).mamba_cow_src_index is not None
        return ("copy-on-write", "refusal-after-hit") if drew_slot else None

    def _forward(self, real: Function, scheduler: Any, batch: Any, **keywords: Any) -> Any:
        """Whether a verify crosses a boundary is known only later, so the layer reports that."""
        is_plain_decode = not batch.forward_mode.is_extend() and batch.spec_algorithm.is_none()
        if is_plain_decode and batch.mamba_track_mask is not None:
            page_size = scheduler.token_to_kv_pool_allocator.page_size
            interval = math.lcm(scheduler.server_args.mamba_track_interval, page_size)
            for request, length in zip(batch.reqs, batch.seq_lens_cpu.tolist(), strict=True):
                if length % interval == 0:
                    starved = NO_SLOT in record_of(request).mamba_ping_pong_track_buffer.tolist()
                    self.stepper.reached.add("track-no-spare-slot" if starved else "track-boundary")
        return real(scheduler, batch, **keywords)

    def _donate(self, real: Function, *arguments: Any, **keywords: Any) -> Any:
        states = self.stepper.reader.pools.get(StatePool.name)
        self.stepper.reach(
            {"donation-empty-pool": states and not states.allocator.available_size()}
        )
        return real(*arguments, **keywords)

    def _release(self, real: Function, request: Any, *arguments: Any, **keywords: Any) -> Any:
        if has_finished(request):
            return self._donate(real, request, *arguments, **keywords)
        return real(request, *arguments, **keywords)

    def _insert(self, real: Function, cache: Any, params: Any) -> Any:
        result, stepper = real(cache, params), self.stepper
        visit = stepper.visits[-1] if stepper.visits else None
        is_donation = cache is stepper.reader.tree.cache and visit and visit.station == "donate"
        if visit and is_donation and params.mamba_value is not None and result.mamba_exist:
            stepper.reached.add("donation-refused")
            if "refused" not in visit.variant:
                visit.variant += ("refused",)
        return result

    stations = (
        Hook(_forward, hooks.FORWARD),
        Hook(_donate, hooks.DONATE),
        Hook(_release, hooks.RELEASE),
        Hook(_insert, hooks.INSERT),
    )


FEATURE = Mamba
