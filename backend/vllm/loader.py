"""Import a vLLM and make it ready to be built and stepped. This patches the process for good."""

import functools
import gc
import logging
import os
import warnings

from slotsim.backend.imports import call_plugin
from slotsim.backend.protocol import Engine, Target
from slotsim.backend.vllm import absent
from slotsim.errors import SlotsimError, import_error, require_extra

_EXTRA = ("torch", "transformers", "zmq", "pydantic", "cbor2", "cloudpickle", "prometheus_client")

_SUPPORTED = "Releases 0.26.0 to 0.35.0 are supported, with the packages of slotsim's vllm extra."


def load(target: Target) -> Engine:
    """Call once, in a process of its own. It starts no thread, so the process can still fork."""
    # Importing makes millions of objects and frees few, so collecting meanwhile only costs time.
    gc.disable()
    try:
        warm()
        engine = _import()
    finally:
        gc.freeze()
        gc.enable()
    for plugin in target.plugins:
        call_plugin(plugin)
    return engine


@functools.cache
def warm() -> None:
    """All of `load` that no edit of vLLM can change."""
    require_extra("vllm", "--backend vllm", *_EXTRA)
    for name in [name for name in os.environ if name.startswith("VLLM_")]:
        del os.environ[name]  # A scenario runs the same in any shell.
    os.environ.update(
        CUDA_VISIBLE_DEVICES="",
        HF_HUB_OFFLINE="1",
        TRANSFORMERS_VERBOSITY="error",
        VLLM_CONFIGURE_LOGGING="0",
        VLLM_NO_USAGE_STATS="1",
        VLLM_PLUGINS="",
    )
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    absent.install()
    import torch

    torch.set_num_threads(1)


def _import() -> Engine:
    try:
        from slotsim.backend.vllm import machine

        machine.install()
        from slotsim.backend.vllm import backend

        return backend.engine()
    except SlotsimError:
        raise
    except Exception as error:
        raise import_error("vLLM", error, _SUPPORTED) from error
