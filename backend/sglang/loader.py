"""Import an SGLang and make it ready to be built and stepped. This patches the process for good."""

import functools
import gc
import importlib
import importlib.util
import logging
import warnings

from msgspec.structs import replace

from slotsim.backend import deferral
from slotsim.backend.imports import call_plugin
from slotsim.backend.protocol import Engine, Target
from slotsim.backend.sglang import features, machine, shortcuts, source, stubs
from slotsim.backend.sglang.clock import CLOCK
from slotsim.errors import SlotsimError, import_error, require_extra

_EXTRA = ("torch", "greenlet", "transformers", "zmq", "pydantic", "psutil", "openai", "orjson")

_SUPPORTED = (
    "Releases 0.5.18 to 1.0.1 are supported, with their own dependencies or with transformers 5.19."
)


def load(target: Target) -> Engine:
    """Call once, in a process of its own. It starts no thread, so the process can still fork."""
    # Importing makes millions of objects and frees few, so collecting meanwhile only costs time.
    gc.disable()
    try:
        _import_libraries(target.device)
        _import_and_patch(target)
    finally:
        gc.freeze()
        gc.enable()
    for plugin in target.plugins:
        call_plugin(plugin)

    from slotsim.backend.sglang import backend
    from slotsim.backend.sglang.stations import hooks

    # After the plugins, so that a function which one replaces is still a station.
    hooks.install(features.kinds())
    CLOCK.install()
    deferral.conceal()
    # SGLang collects several times as it starts. With the imports frozen, that costs nothing.
    gc.freeze()
    engine = backend.engine(target.device, has_plugins=bool(target.plugins))
    if target.check != "sync":
        return engine
    from slotsim.backend.sglang import syncs

    return replace(engine, syncs=syncs.install(target.device))


def warm() -> None:
    """All of `load` that no edit of SGLang can change."""
    _import_libraries("cpu")
    shortcuts.import_ahead()
    features.kinds()


@functools.cache
def _import_libraries(device: str) -> None:
    require_extra("sglang", "--backend sglang", *_EXTRA)
    machine.set_environment(device)
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    shortcuts.install(device)
    deferral.defer(shortcuts.WEB)
    import torch

    if device == "cuda" and not torch.cuda.device_count():
        raise SlotsimError("--device cuda needs a GPU that torch can see: use --device cpu.")
    torch.set_num_threads(1)
    # SGLang's loop turns gradients off, and the setting is shared with whoever it switches to.
    torch.set_grad_enabled(False)
    shortcuts.shorten_transformers()


def _import_and_patch(target: Target) -> None:
    from slotsim.backend.sglang.device import streams, touches
    from slotsim.backend.sglang.model import runner

    if target.device == "cpu":
        streams.install()
    stubs.install(target.device)
    kinds, models = features.kinds(), features.models().values()
    runner.replace_registry(models)
    try:
        importlib.import_module("sglang")
        source.follow(target)
        source.find("managers.scheduler:Scheduler")
        machine.install(target.device)
        if target.device == "cpu":
            streams.take_cuda_paths()
            touches.install()
        runner.install(models, [layer for kind in kinds for layer in kind.layers])
        for kind in kinds:
            kind.install()
    except SlotsimError:
        raise
    except Exception as error:
        raise import_error("SGLang", error, _SUPPORTED) from error
