"""Leave out of SGLang's import what a run does not call, which is over half of its time.

All of it is only deferred, so a fork or a plugin that does call it still works.
"""

import contextlib
import importlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from slotsim.backend.deferral import defer

DEFERRED = (
    "jsonschema",
    "openai",
    "sglang.lang",
    "sglang.srt.entrypoints.openai",
    "sglang.srt.hardware_backend.xpu",
    "sglang.srt.layers.model_parallel",
    "sglang.srt.lora.lora_manager",
    "sglang.srt.parser.reasoning_parser",
    "transformers.conversion_mapping",
    "transformers.distributed.fsdp",
    "transformers.distributed.tensor_parallel",
    "transformers.modeling_utils",
)
COMPILER = ("torch._dynamo", "torch._inductor")
_LIBRARIES = (
    "PIL.ImageDraw",
    "dill",
    "fsspec",
    "numpy.random",
    "psutil",
    "pydantic.main",
    "referencing",
    "requests",
    "torch.distributed._symmetric_memory",
    "transformers.image_processing_utils",
    "transformers.models.auto.auto_factory",
    "transformers.models.auto.tokenization_auto",
    "zmq",
)
"""The slowest of those that SGLang imports beside torch."""


def install(device: str) -> None:
    """Call before SGLang is imported, and before any stub exists."""
    import torch

    defer(DEFERRED)
    if device == "cuda":
        # Compiled code waits for the device in other places, so on a GPU it stays compiled.
        importlib.import_module("torch._dynamo")
        return
    defer(COMPILER)
    dynamo = vars(importlib.import_module("torch._dynamo"))
    # Starting a process group empties a cache of the compiler's, if that looks imported.
    dynamo["trace_rules"] = SimpleNamespace(clear_lru_cache=lambda: None)
    torch.compile = _as_written
    for name in ("allow_in_graph", "assume_constant_result", "disable"):
        setattr(torch.compiler, name, _as_written)
        dynamo[name] = _as_written


def import_ahead() -> None:
    for name in _LIBRARIES:
        with contextlib.suppress(ImportError):  # SGLang then does without, or gets a stub.
            importlib.import_module(name)


def _as_written(function: Callable[..., Any] | None = None, *_: object, **__: object) -> Any:
    """A decorator, with or without arguments, that changes nothing."""
    return _as_written if function is None else function
