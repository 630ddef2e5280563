"""Inkling's short convolutions: a state as in Mamba, but tracked by a rule of their own."""

from typing import Any

from slotsim.backend.sglang.features.mamba.layer import StateLayer, has_only_convolutions
from slotsim.backend.sglang.model.storage import Array


class ConvolutionLayer(StateLayer):
    @classmethod
    def is_in(cls, runner: Any) -> bool:
        return has_only_convolutions(runner)

    def tracked(self, length: int, start: int, run: Array) -> tuple[int, int]:
        """Its backend copies the inputs before the last boundary, and never the final state.

        A length below -1 names an exact depth instead, as `exact_track_seqlen` encodes it.
        """
        count = -length - 2 - start if length < -1 else self.floored(length - start)
        state = self.after(count, run)
        return state, state
