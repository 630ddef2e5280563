"""Speculation as a feature: its stand-ins, its arguments and its kind of forward."""

from typing import Any

from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.features.speculation import worker
from slotsim.backend.sglang.features.speculation.verify import Verifier
from slotsim.backend.sglang.source import Function, Hook
from slotsim.backend.sglang.stations import hooks
from slotsim.backend.sglang.stations.handovers import has_finished
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.scenarios.settings import Config, Sim


class Speculation(Feature):
    situations = frozenset({"speculative-overshoot"})

    @staticmethod
    def install() -> None:
        worker.install()

    @staticmethod
    def keywords(sim: Sim, config: Config, device: str) -> dict[str, Any]:
        if "speculative_num_draft_tokens" not in config:
            return {}
        return {"speculative_algorithm": "NGRAM", "speculative_ngram_max_bfs_breadth": 1}

    def __init__(self, stepper: Stepper, sim: Sim) -> None:
        super().__init__(stepper, sim)
        stepper.attention.modes["TARGET_VERIFY"] = Verifier(stepper.attention, sim.accept).verify

    def _release(self, real: Function, request: Any, *arguments: Any, **keywords: Any) -> Any:
        length = len(request.output_ids)
        overshot = has_finished(request) and length > (request.finished_len or length)
        self.stepper.reach({"speculative-overshoot": overshot})
        return real(request, *arguments, **keywords)

    stations = (Hook(_release, hooks.RELEASE),)


FEATURE = Speculation
