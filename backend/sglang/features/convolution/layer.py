"""Inkling's short convolutions: a state as in Mamba, but tracked by a rule of their own."""

from typing import Any

from slotsim.backend.sglang.features.mamba.layer import StateLayer, has_only_convolutions
from slotsim.backend.sglang.model.storage import Array


class ConvolutionLayer(StateLayer):
    @classmethod
    def is_in(cls, runner: Any) -> bool:
        return has_only_convolutions(runner)

    def tracked(self, batch: Any, runs: list[Array]) -> dict[int, tuple[int, int]]:
        """Its backend copies the inputs before the last boundary, and never the final state.

        A length below -1 names an exact depth instead, as `exact_track_seqlen` encodes it.
        """
        fields = batch.mamba_track_mask, batch.mamba_track_seqlens, batch.extend_prefix_lens
        found = {}
        for index, (is_tracked, length, start) in enumerate(
            zip(*(each.tolist() for each in fields), strict=True)
        ):
            if is_tracked:
                count = -length - 2 - start if length < -1 else self.floored(length - start)
                state = self.after(count, runs[index])
                found[index] = state, state
        return found
