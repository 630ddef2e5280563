"""Inkling as a feature: its model and its layer. The window and Mamba features bring its pools."""

from typing import Any, ClassVar

from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.features.convolution import CANNOT_HAVE, MODEL
from slotsim.backend.sglang.features.convolution.layer import ConvolutionLayer
from slotsim.backend.sglang.model.configs import ModelKind, Widths
from slotsim.errors import ConfigRefused
from slotsim.scenarios.settings import Config, Sim


def _config(sim: Sim, _: Widths) -> dict[str, Any]:
    return {
        "model_type": "inkling_model",
        "num_hidden_layers": 2,
        "local_layer_ids": [0],
        "sliding_window_size": sim.sliding_window,
        "use_sconv": True,
        "sconv_kernel_size": 2,
    }


def _equip(model: Any) -> None:
    model.get_attention_sliding_window_size = lambda: model.config.sliding_window_size - 1


class Convolution(Feature):
    models: ClassVar = {MODEL: ModelKind("InklingForConditionalGeneration", _config, _equip)}
    layers = (ConvolutionLayer,)

    @staticmethod
    def keywords(sim: Sim, config: Config, device: str) -> dict[str, Any]:
        for key, (value, reason) in CANNOT_HAVE.items():
            if sim.model == MODEL and config.get(key) == value:
                raise ConfigRefused(
                    f"Inkling, the {MODEL} model, will not start with {key} = "
                    f"{str(value).lower()}: {reason}. Remove it.",
                    ("config", key),
                )
        return {}


FEATURE = Convolution
