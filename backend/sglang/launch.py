"""Build SGLang's real scheduler for a scenario's settings, as its launcher would."""

import argparse
import dataclasses
import functools
import inspect
import os
import traceback
from typing import Any

import msgspec

from slotsim.backend.sglang import features, groups, log, source, variables
from slotsim.backend.sglang.clock import CLOCK
from slotsim.backend.sglang.frames import is_engine_file, raised_by_adapter
from slotsim.backend.sglang.machine import Socket
from slotsim.backend.sglang.model.configs import model_folder, scratch_folder
from slotsim.backend.shared.defaults import row_count
from slotsim.backend.sites import failed_start, is_deliberate
from slotsim.errors import ConfigRefused, SlotsimError, Unsupported
from slotsim.scenarios import limits
from slotsim.scenarios.settings import AUTO, CONFIG_TYPES, Config, Sim

_USUAL_TABLE_CELLS = 2**26
_MAX_TABLE_CELLS = 2**29
"""The token table has a row of `context_length` cells for each running request."""
_RESPELLED = ("speculative_algorithm",)
"""SGLang gives these values another name for the same thing, such as EAGLE for NEXTN."""


@dataclasses.dataclass(frozen=True)
class Server:
    scheduler: Any
    to_scheduler: Socket
    from_scheduler: Socket
    config: Config


@functools.cache
def argument_defaults() -> dict[str, object]:
    """Every server argument of this release."""
    kind = source.find("server_args:ServerArgs")
    fields = dataclasses.fields if dataclasses.is_dataclass(kind) else msgspec.structs.fields
    return {field.name: field.default for field in fields(kind)}


@functools.cache
def argument_choices() -> dict[str, list[Any]]:
    """The values that SGLang's command line allows. Its Python interface takes any."""
    parser = argparse.ArgumentParser()
    source.find("server_args:ServerArgs.add_cli_args")(parser)
    return {action.dest: list(action.choices) for action in parser._actions if action.choices}


def prepare(sim: Sim) -> None:
    """Call once for a run, before its servers are launched."""
    variables.undo_changes()
    for kind in features.kinds():
        kind.prepare(sim)
    CLOCK.restart()


def launch(sim: Sim, config: Config, device: str) -> Server:
    """`config` is complete, and its keys have been checked."""
    keywords = _keywords(sim, config, device)
    _set_environment(sim)
    try:
        groups.arrange(config)
        with variables.remembering_changes():
            server_args = source.find("server_args:ServerArgs")(**keywords)
            if hasattr(server_args, "resolve_once"):
                server_args.resolve_once()
            server_args.check_server_args()
        _refuse_overridden(server_args, config)
        log.arguments(server_args)
        server = _start(server_args, config)
    except SlotsimError:
        raise
    except Exception as error:
        raise _explain(error, sim, config) from error
    CLOCK.install()
    return server


def _keywords(sim: Sim, config: Config, device: str) -> dict[str, Any]:
    keywords: dict[str, Any] = {
        "model_path": model_folder(features.models()[sim.model], sim, config),
        "device": device,
        "load_format": "dummy",
        "skip_tokenizer_init": True,
        "grammar_backend": "none",
        "attention_backend": "torch_native",
        "mem_fraction_static": 0.5,
        "random_seed": 0,
        **_given(config),
        "context_length": _context_length(config),
    }
    for kind in features.kinds():
        keywords |= kind.keywords(sim, config, device)
    return keywords


def _given(config: Config) -> Config:
    """SGLang picks a size itself where its argument is left out."""
    return {key: size for key, size in config.items() if key not in CONFIG_TYPES or size != AUTO}


def _context_length(config: Config) -> int:
    """By default the pool is the limit on a request, as far as the token table stays small."""
    rows = row_count(config) + 1
    pool_tokens = int(config["max_total_tokens"]) * int(config.get("dcp_size", 1))
    longest = min(pool_tokens + 1, 2 * limits.MAX_PROMPT_TOKENS)
    # Left to itself SGLang makes thousands of rows, but only those in use take up memory.
    cells = _MAX_TABLE_CELLS if config["max_running_requests"] == AUTO else _USUAL_TABLE_CELLS
    length = int(config.get("context_length", min(longest, cells // rows)))
    if rows * length > _MAX_TABLE_CELLS:
        raise ConfigRefused(
            f"context_length must be from 1 to {_MAX_TABLE_CELLS // rows:,} "
            f"with {rows - 1:,} running requests.",
            ("config", "context_length"),
        )
    return length


def _set_environment(sim: Sim) -> None:
    rendezvous = f"file://{scratch_folder().name}/rendezvous"
    os.environ["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = rendezvous
    # Through SGLang's own setters, since it caches what it has read.
    envs = source.find("environ:envs")
    envs.SGLANG_OPT_MAMBA_SKIP_DECODE_LOCK.set(sim.skip_decode_lock)
    envs.SGLANG_UNIFIED_RADIX_TREE_CORE_BACKEND.set(sim.tree_core)


def _refuse_overridden(server_args: Any, config: Config) -> None:
    """A server would warn and go on, but a test of it would pass without the setting it names."""
    view = source.find(
        "arg_groups.model_override_base:resolved_view", "arg_groups.overrides:resolved_view"
    )
    resolved = view(server_args)
    for key, value in _given(config).items():
        # SGLang may raise a lesser limit to agree with the others, which is still to honour it.
        must_stand = key in CONFIG_TYPES or isinstance(value, bool | str) or key.endswith("_ratio")
        if must_stand and key not in _RESPELLED and getattr(resolved, key) != value:
            raise ConfigRefused(
                f"{source.engine_name()} changes {key} to {getattr(resolved, key)!r} "
                "under these settings. Set it so, or change the others.",
                ("config", key),
            )


def _start(server_args: Any, config: Config) -> Server:
    ports = source.find("server_args:PortArgs")
    addresses: dict[str, Any] = {
        field.name: field.name
        for field in dataclasses.fields(ports)
        if field.default is field.default_factory is dataclasses.MISSING
    }
    inward, outward = Socket(), Socket()
    addresses.update(nccl_port=0, scheduler_input_ipc_name=inward, tokenizer_ipc_name=outward)
    addresses.update({name: Socket() for name in addresses.keys() & {"rpc_ipc_name"}})
    context = source.module("runtime_context")
    ranks = {}
    if "ranks" in inspect.signature(context.publish).parameters:
        ranks["ranks"] = context.SpawnRanks(world_rank=0, dp_rank=None, gpu_id=0)
    context.publish(server_args, role="scheduler", **ranks)
    scheduler = source.find("managers.scheduler:Scheduler")
    rank_names = list(inspect.signature(scheduler.__init__).parameters)[3:]
    first_rank = {name: None if name == "dp_rank" else 0 for name in rank_names}
    return Server(scheduler(server_args, ports(**addresses), **first_rank), inward, outward, config)


def _explain(error: Exception, sim: Sim, config: Config) -> SlotsimError:
    text = " ".join(str(error).split())
    if not isinstance(error, AssertionError | ValueError | RuntimeError | NotImplementedError) or (
        raised_by_adapter(error)
    ):
        return source.unknown_layout(f"starting it raised {type(error).__name__}: {text}")
    if sim.tree_core == "rust" and "rust_tree_core" in "".join(traceback.format_exception(error)):
        return Unsupported(
            f"{source.engine_name()}'s Rust tree core does not start with this torch "
            f'({text[:200]}). Use "python", or install the torch that this SGLang asks for.',
            ("sim", "tree_core"),
        )
    if not is_deliberate(error, is_engine_file):
        return failed_start(source.engine_name(), error)
    if not text:
        text = "it requires " + _failed_line(error).removeprefix("assert ")
    named = [key for key in config if key in text.replace("-", "_")]
    place = ("config", min(named, key=text.replace("-", "_").index)) if named else ("config",)
    return ConfigRefused(f"{source.engine_name()} will not start: {text[:400]}", place)


def _failed_line(error: Exception) -> str:
    return traceback.extract_tb(error.__traceback__)[-1].line or type(error).__name__
