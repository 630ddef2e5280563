"""The log's configuration as one that slotsim can run: what is kept, and what is dropped."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from slotsim.backend.protocol import Engine
from slotsim.backend.sglang.arguments import is_scheduling_argument
from slotsim.errors import ScenarioError, SlotsimError
from slotsim.scenarios.logs.reading import Boot
from slotsim.scenarios.settings import CONFIG_TYPES, Config
from slotsim.scenarios.validate import SIM_KEYS
from slotsim.scenarios.writer import checked_settings
from slotsim.sim.workers.protocol import Job, Lost, Workers, call

_USUAL_DRAFTS = 4
_DRAFTS = "speculative_num_draft_tokens"
_IMPORT_S = 120
NOT_OURS = "not a scheduling or cache argument that this engine takes"


class Setting(Struct, kw_only=True):
    values: dict[str, Any] = {}
    """Keys of `[sim]` and `[config]`, at the log's own sizes, with `--set` on top."""
    forced: frozenset[str] = frozenset()
    """The keys from `--set`, which are neither scaled nor dropped."""
    absent: frozenset[str] = frozenset()
    """The keys that the log shows to be unset, or at the engine's default."""
    dropped: dict[str, str] = {}
    """The log's other arguments, each with the reason."""

    def drop(self, key: str, reason: str) -> None:
        del self.values[key]
        self.dropped[key] = reason


def setting_of(boot: Boot, workers: Workers, forced: Mapping[str, Any]) -> Setting:
    on_sglang = workers.target.backend == "sglang"
    defaults = _sglang_defaults(workers) if on_sglang else {}
    logged = _with_stand_ins(boot)
    # Where the arguments line is whole, one that it leaves unset must not be drawn.
    optional = (workers.features.keys - {*SIM_KEYS, *CONFIG_TYPES}) | {
        _DRAFTS,
        "max_queued_requests",
    }
    absent = set(optional - logged.keys() if boot.all_arguments else ())
    dropped = dict.fromkeys(boot.other_arguments, NOT_OURS)
    model = forced.get("model", boot.model)
    values: dict[str, Any] = {"model": model} if model else {}
    if on_sglang and boot.tree_core in workers.features.tree_cores:
        values["tree_core"] = boot.tree_core
    for key, value in logged.items():
        passed_on = on_sglang and is_scheduling_argument(key) and key != "context_length"
        if key in forced or value == "auto" or _is_for_another_model(key, model):
            continue
        if key not in CONFIG_TYPES and value == (defaults.get(key, False) if passed_on else False):
            absent.add(key)
        elif key not in CONFIG_TYPES and not passed_on:
            dropped[key] = NOT_OURS
        else:
            try:
                values |= checked_settings({key: value})
            except ScenarioError as error:
                dropped[key] = str(error)
    return Setting(
        values=values | dict(forced),
        forced=frozenset(forced),
        absent=frozenset(absent - forced.keys()),
        dropped=dropped,
    )


def _with_stand_ins(boot: Boot) -> Config:
    """The log's arguments, with what its messages imply and any speculation as our drafts."""
    config = dict(boot.config)
    # The number of drafts has a value in some releases even while speculation is off.
    drafts = config.pop(_DRAFTS, None)
    if config.pop("speculative_algorithm", None) or (drafts and not boot.all_arguments):
        config[_DRAFTS] = drafts or _USUAL_DRAFTS
    sums = {one.pool: one for one in boot.message.sums}
    if "checkpoint" in (*sums, boot.message.pool):
        config.setdefault("enable_int8_mamba_checkpoint", True)
    elif "mamba" in sums and dict(sums["mamba"].terms).get("evictable"):
        config.setdefault("enable_int8_mamba_checkpoint", False)
    if boot.traffic.sessions:
        config.setdefault("enable_streaming_session", True)
    for pool, key in (("kv", "max_total_tokens"), ("mamba", "max_mamba_cache_size")):
        if pool in sums and (total := sums[pool].total):
            config.setdefault(key, total)
    return config


def _is_for_another_model(key: str, model: str | None) -> bool:
    """The arguments line has every model's arguments, and holding one would choose the model."""
    return any(kind in key.split("_") and model != kind for kind in ("mamba", "swa"))


def _sglang_defaults(workers: Workers) -> dict[str, object]:
    defaults = call(workers, Job(_defaults_in_worker, _IMPORT_S))
    if isinstance(defaults, Lost):
        raise SlotsimError(f"the engine's process {defaults.reason} while listing its arguments.")
    return defaults


def _defaults_in_worker(_: Engine) -> dict[str, object]:
    from slotsim.backend.sglang.launch import argument_defaults

    plain = bool | int | float | str
    return {key: value for key, value in argument_defaults().items() if isinstance(value, plain)}
