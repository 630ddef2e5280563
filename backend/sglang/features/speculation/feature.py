"""Speculation as a feature: its stand-ins, its arguments and its kind of forward."""

from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.features.speculation import (
    ALGORITHM,
    BRANCHES,
    STEPS,
    TOKENS,
    eagle,
    has_draft_model,
    ngram,
)
from slotsim.backend.sglang.features.speculation.comparison import DraftComparison
from slotsim.backend.sglang.features.speculation.verify import Verifier
from slotsim.backend.sglang.model.storage import Array
from slotsim.backend.sglang.source import Function, Hook
from slotsim.backend.sglang.stations import hooks
from slotsim.backend.sglang.stations.handovers import has_finished
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.errors import ConfigRefused
from slotsim.scenarios.settings import Config, Sim


class Speculation(Feature):
    situations = frozenset(
        {"speculative-overshoot", "draft-kv-compared", "draft-after-hit", "draft-branch-accepted"}
    )

    @staticmethod
    def install() -> None:
        ngram.install()
        if source.find("utils:is_cpu")():
            eagle.install()

    @staticmethod
    def keywords(sim: Sim, config: Config, device: str) -> dict[str, Any]:
        if has_draft_model(config):
            _check_sizes(config)
            # Only the name is used, and a tree on pages refuses the others that a CPU has.
            attention = {"attention_backend": "triton"} if config[BRANCHES] != 1 else {}
            folder = eagle.draft_folder(sim, config)
            return {"speculative_draft_model_path": folder, **attention}
        for key in (key for key in (STEPS, BRANCHES) if key in config):
            raise ConfigRefused(
                f'{key} is for a draft model: set {ALGORITHM} to "EAGLE", "EAGLE3" or "NEXTN".',
                ("config", key),
            )
        if TOKENS not in config:
            return {}
        return {ALGORITHM: "NGRAM", "speculative_ngram_max_bfs_breadth": 1}

    def __init__(self, stepper: Stepper, sim: Sim) -> None:
        super().__init__(stepper, sim)
        self._verifier = Verifier(stepper.attention, sim.accept)
        self._comparison = None
        if stepper.scheduler.spec_algorithm.is_eagle():
            self._comparison = DraftComparison(stepper, has_states="mamba" in sim.pools)
        stepper.attention.modes["TARGET_VERIFY"] = self._verify

    def _verify(self, batch: Any) -> Array:
        if self._comparison is not None:
            self._comparison.before_verify(batch)
        return self._verifier.verify(batch)

    def _forward(self, real: Function, *arguments: Any, **keywords: Any) -> Any:
        if self._comparison is not None:
            self._comparison.before_forward()
        return real(*arguments, **keywords)

    def _release(self, real: Function, request: Any, *arguments: Any, **keywords: Any) -> Any:
        length = len(request.output_ids)
        overshot = has_finished(request) and length > (request.finished_len or length)
        self.stepper.reach({"speculative-overshoot": overshot})
        return real(request, *arguments, **keywords)

    stations = (Hook(_forward, hooks.FORWARD), Hook(_release, hooks.RELEASE))


def _check_sizes(config: Config) -> None:
    steps, branches = int(config[STEPS]), int(config[BRANCHES])
    if branches > 1 and config.get("dcp_size", 1) != 1:
        raise ConfigRefused(
            "With dcp_size, a tree's accepted KV would have to move between ranks, and slotsim "
            f"runs only one. Set {BRANCHES} = 1.",
            ("config", BRANCHES),
        )
    # SGLang starts with a tree that its steps cannot fill, and dies in its first draft.
    most = 1 + branches + (steps - 1) * branches**2
    if int(config[TOKENS]) > most:
        raise ConfigRefused(
            f"{TOKENS} can be at most {most} with {STEPS} = {steps} and {BRANCHES} = {branches}.",
            ("config", TOKENS),
        )


FEATURE = Speculation
