"""Leave out of SGLang's import what a run does not call, which is over half of its time.

All of it is only deferred, so a fork or a plugin that does call it still works.
"""

import contextlib
import importlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from slotsim.backend import bytecode
from slotsim.backend.deferral import defer

DEFERRED = (
    "httpcore2",
    "jsonschema",
    "openai",
    "referencing",
    "sglang.lang",
    "sglang.srt.entrypoints.openai",
    "sglang.srt.hardware_backend.xpu",
    "sglang.srt.layers.attention.dsa.dsa_indexer",
    "sglang.srt.layers.layer_boundary",
    "sglang.srt.layers.model_parallel",
    "sglang.srt.layers.moe.fused_moe_triton",
    "sglang.srt.layers.moe.moe_runner",
    "sglang.srt.layers.quantization.awq",
    "sglang.srt.layers.quantization.compressed_tensors",
    "sglang.srt.layers.quantization.gptq",
    "sglang.srt.layers.quantization.minimax_m3_nvfp4",
    "sglang.srt.layers.quantization.modelslim",
    "sglang.srt.layers.quantization.quark",
    "sglang.srt.lora.lora_manager",
    "sglang.srt.multimodal.processors",
    "sglang.srt.parser.reasoning_parser",
    "torch.distributed._symmetric_memory",
    "transformers.conversion_mapping",
    "transformers.distributed.fsdp",
    "transformers.distributed.tensor_parallel",
    "transformers.modeling_utils",
)
WEB = (
    "aiohttp",
    "fastapi",
    "sglang.srt.disaggregation.encode_receiver",
    "sglang.srt.disaggregation.encoder",
    "sglang.srt.entrypoints.v1_loads",
    "sglang.srt.rust_server",
)
"""A scheduler alone serves no HTTP. These are a tenth of its import."""
COMPILER = (
    "torch.export",
    "torch._meta_registrations",
    "torch._export",
    "torch.fx.experimental.symbolic_shapes",
    "torch._dynamo",
    "torch._inductor",
)
"""In the order in which torch imports them, on which their circular imports depend."""
_LIBRARIES = (
    "PIL.ImageDraw",
    "annotated_types",
    "dill",
    "fsspec",
    "huggingface_hub._buckets",
    "huggingface_hub.hf_file_system",
    "numpy.random",
    "psutil",
    "pydantic.fields",
    "pydantic.main",
    "requests",
    "transformers.image_processing_utils",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.processing_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.video_processing_utils",
    "zmq",
    *(
        f"transformers.models.{name}.configuration_{name}"
        for name in ("deepseek_v3", "gemma4", "glm_ocr", "lfm2", "llama", "mamba", "qwen3_moe")
    ),
)
"""The slowest of those that SGLang imports beside torch."""


def install(device: str) -> None:
    """Call before torch is imported, and before any stub exists."""
    bytecode.keep_generated()
    if device == "cuda":
        # Compiled code waits for the device in other places, so on a GPU it stays compiled.
        importlib.import_module("torch._dynamo")
        defer(DEFERRED)
        return
    defer(DEFERRED)
    defer(COMPILER, together=True)
    import torch

    dynamo = vars(importlib.import_module("torch._dynamo"))
    torch.compile = _as_written  # type: ignore[assignment]
    for name in ("allow_in_graph", "assume_constant_result", "disable"):
        setattr(torch.compiler, name, _as_written)
        dynamo[name] = _as_written


def shorten_transformers() -> None:
    """It would read the files of all its models a second time, and write docstrings for some."""
    utils = importlib.import_module("transformers.utils")
    models = Path(utils.__path__[0]).with_name("models")
    scan = utils.import_utils.create_import_structure_from_path
    # The scan remembers its answers, but this folder is asked for in two spellings.
    utils.import_utils.create_import_structure_from_path = lambda path: scan(
        models if path == str(models / "__init__.py") else path
    )
    vars(utils)["auto_docstring"] = _as_written


def import_ahead() -> None:
    for name in _LIBRARIES:
        with contextlib.suppress(ImportError):  # SGLang then does without, or gets a stub.
            importlib.import_module(name)
    # To find the module of any code, `inspect` first resolves the path of every one, once.
    inspect.getmodule(compile("", __file__, "exec"))


def _as_written(function: Callable[..., Any] | None = None, *_: object, **__: object) -> Any:
    """A decorator, with or without arguments, that changes nothing."""
    return _as_written if function is None else function
