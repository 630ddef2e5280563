"""The log's configuration as one that slotsim can run: what is kept, and what is dropped."""

from collections.abc import Mapping
from typing import Any, get_args

from msgspec import Struct

from slotsim.backend import registry
from slotsim.backend.settings import check_config
from slotsim.errors import ScenarioError
from slotsim.scenarios.logs.reading import Reading
from slotsim.scenarios.settings import CONFIG_TYPES, Model
from slotsim.scenarios.validate import SIM_KEYS
from slotsim.scenarios.writer import checked_settings
from slotsim.sim.workers.protocol import Workers

_DRAFTS = "speculative_num_draft_tokens"
NOT_OURS = "not a scheduling or cache argument that this engine takes"
OTHER_MODEL = "the log does not show the kind of model that it is for"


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


def setting_of(
    reading: Reading,
    workers: Workers,
    forced: Mapping[str, Any],
    implied: Mapping[str, Any] | None = None,
) -> Setting:
    """`implied` is known from elsewhere and wins over the log, but may be scaled or dropped."""
    implied = dict(implied or {})
    boot, features = reading.boot, workers.features
    dialect = next(each for each in registry.dialects() if each.title == reading.engine)
    model = forced.get("model", implied.pop("model", boot.model))
    logged = dialect.settings(boot, model) | implied
    # Where the arguments line is whole, one that it leaves unset must not be drawn.
    optional = (features.keys - {*SIM_KEYS, *CONFIG_TYPES}) | {
        _DRAFTS,
        "max_queued_requests",
    }
    absent = set(optional - logged.keys() if boot.all_arguments else ())
    dropped = dict.fromkeys(boot.other_arguments, NOT_OURS)
    dropped |= dict.fromkeys(boot.unread_arguments, "its value could not be read")
    for_any_model = {key for kind in get_args(Model) for key in dialect.settings(boot, kind)}
    left_out = (for_any_model & boot.config.keys()) - logged.keys()
    dropped |= {key: OTHER_MODEL for key in sorted(left_out) if boot.config[key] is not False}
    values: dict[str, Any] = {"model": model} if model else {}
    if "tree_core" in features.keys and boot.tree_core in features.tree_cores:
        values["tree_core"] = boot.tree_core
    for key, value in logged.items():
        passed_on = key in features.keys and key not in dialect.unscalable
        if key in forced or value == "auto":
            continue
        if key not in CONFIG_TYPES and value == (passed_on and features.defaults.get(key, False)):
            absent.add(key)
        elif key not in CONFIG_TYPES and not passed_on:
            dropped[key] = NOT_OURS
        else:
            try:
                checked = checked_settings({key: value})
                config = {key: value for key, value in checked.items() if key not in SIM_KEYS}
                check_config(registry.record_of(workers.target), config)
                values |= checked
            except ScenarioError as error:
                dropped[key] = str(error)
    return Setting(
        values=values | dict(forced),
        forced=frozenset(forced),
        absent=frozenset(absent - forced.keys()),
        dropped={key: reason for key, reason in dropped.items() if key not in forced},
    )
