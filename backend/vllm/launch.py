"""Build the engine core of a server from its arguments, without its sockets and threads."""

import collections
import copy
import queue
import traceback
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from vllm.config import KVTransferConfig
from vllm.engine.arg_utils import EngineArgs
from vllm.v1.engine.core import EngineCore, EngineCoreProc

from slotsim.backend.sites import failed_start, is_deliberate
from slotsim.backend.vllm import log, machine, source
from slotsim.backend.vllm.settings import (
    ARGUMENTS,
    ASYNC,
    BLOCK,
    CONNECTOR,
    CONNECTORS,
    DRAFTS,
    HOST_BLOCKS,
    METHOD,
)
from slotsim.backend.vllm.translation import connector_of
from slotsim.backend.vllm.worker.executor import StandInExecutor, Watcher
from slotsim.backend.vllm.worker.layers import TOKEN_BYTES
from slotsim.backend.vllm.worker.runner import Runner
from slotsim.errors import ConfigRefused, SlotsimError
from slotsim.scenarios.settings import Config, Sim

_MODEL = str(Path(__file__).with_name("model"))
SKIPPED, _LITERALS = source.attributes_set_by(EngineCoreProc.__init__)
"""That constructor opens sockets, so `Core` has only those of its attributes that are literals."""


class Core(EngineCoreProc):  # type: ignore[misc]
    """A server's core, whose pause waits until it is idle. That of the base class does not."""

    def __init__(self, vllm_config: Any, runner: Runner, watcher: Watcher) -> None:
        self.__dict__.update(copy.deepcopy(_LITERALS))
        self.input_queue: queue.Queue[Any] = queue.Queue()
        self.output_queue: queue.Queue[Any] = queue.Queue()
        self._deferred_inputs: collections.deque[Any] = collections.deque()
        self.engines_running, self.engine_index = False, 0

        def executor(config: Any) -> StandInExecutor:
            return StandInExecutor(config, runner, watcher)

        EngineCore.__init__(self, vllm_config, executor, False)


def launch(sim: Sim, config: Config, runner: Runner, watcher: Watcher) -> Core:
    try:
        arguments = _arguments(sim, config)
        log.arguments(arguments)
        return Core(EngineArgs(**arguments).create_engine_config(), runner, watcher)
    except SlotsimError:
        raise
    except (AttributeError, TypeError, KeyError, ImportError) as error:
        raise source.unknown_layout(error) from error
    except Exception as error:
        if isinstance(error, ValidationError) or is_deliberate(error, source.is_engine_file):
            raise _refusal(error, config) from error
        raise failed_start(source.NAME, error) from error


def _arguments(sim: Sim, config: Config) -> dict[str, Any]:
    arguments: dict[str, Any] = {
        "model": _MODEL,
        "skip_tokenizer_init": True,
        "dtype": "float32",
        "enforce_eager": True,
        "distributed_executor_backend": StandInExecutor,
        **{key: config[key] for key in ARGUMENTS if key in config and key in source.ARGUMENTS},
    }
    if "mamba" in sim.pools:
        arguments["hf_overrides"] = {"architectures": [machine.HYBRID]}
    if DRAFTS in config:
        arguments["speculative_config"] = _speculation(config)
    if connector := connector_of(sim, config):
        extra = {key: config[key] for key in CONNECTOR if key in config and key != HOST_BLOCKS}
        extra["cpu_bytes_to_use"] = int(config[HOST_BLOCKS]) * int(config[BLOCK]) * TOKEN_BYTES
        arguments["kv_transfer_config"] = KVTransferConfig(
            kv_connector=CONNECTORS[connector],
            kv_role="kv_both",
            kv_connector_extra_config=extra,
        )
        arguments.setdefault("disable_hybrid_kv_cache_manager", False)
    return arguments


def _speculation(config: Config) -> dict[str, Any]:
    method, drafts = str(config[METHOD]), {"num_speculative_tokens": config[DRAFTS]}
    if not method.startswith("ngram"):  # The scheduler treats all the draft models alike.
        return drafts | {"method": "eagle", "model": _MODEL}
    if config[ASYNC] and source.says("config/vllm.py", "async scheduling is only supported"):
        method = "ngram_gpu"
    return drafts | {"method": method, "prompt_lookup_max": 3}


def _refusal(error: Exception, config: Config) -> ConfigRefused:
    # pydantic's text would list every argument.
    text = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
    text = " ".join(text.split()).removeprefix("Value error, ")
    if not text:
        line = traceback.extract_tb(error.__traceback__)[-1].line or "what it does not say"
        text = f"it requires {line.removeprefix('assert ')}"
    named = [key for key in config if key in text.replace("-", "_")]
    place = ("config", min(named, key=text.replace("-", "_").index)) if named else ("config",)
    return ConfigRefused(f"{source.NAME} will not start: {text[:400]}", place)
