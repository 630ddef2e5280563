"""The log's configuration as one that slotsim can run: what is kept, and what is dropped."""

from collections.abc import Mapping, Set
from typing import Any, get_args

from msgspec import Struct

from slotsim.backend import registry
from slotsim.backend.settings import check_config
from slotsim.errors import ScenarioError
from slotsim.scenarios.events import SIDES
from slotsim.scenarios.generate.servers import is_for_two_servers
from slotsim.scenarios.logs import pairs
from slotsim.scenarios.logs.dialect import Dialect, Sizes
from slotsim.scenarios.logs.reading import Boot, Reading
from slotsim.scenarios.settings import CONFIG_TYPES, HOST_CACHE, Model
from slotsim.scenarios.sides import config_of, split_key
from slotsim.scenarios.validate import SIM_KEYS
from slotsim.scenarios.writer import checked_settings
from slotsim.sim.workers.protocol import Workers

_DRAFTS = "speculative_num_draft_tokens"
RESERVE = "num_reserved_decode_tokens"
"""A size whose default is large, so even that is scaled down and then put back."""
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
    sizes: Sizes = Sizes()

    def drop(self, key: str, reason: str) -> None:
        del self.values[key]
        self.dropped[key] = reason


def boot_for(reading: Reading, workers: Workers, forced: Mapping[str, Any]) -> Boot:
    """The reading's boot as these workers can run it: with its peer, or else alone."""
    if not forced.get("disaggregated", "disaggregated" in workers.features.keys):
        return pairs.alone(reading.boot)
    return pairs.with_a_peer(reading.boot, _dialect_of(reading).agreed)


def _dialect_of(reading: Reading) -> Dialect:
    return next(each for each in registry.dialects() if each.title == reading.engine)


def setting_of(
    reading: Reading,
    workers: Workers,
    forced: Mapping[str, Any],
    implied: Mapping[str, Any] | None = None,
) -> Setting:
    """`implied` is known from elsewhere and wins over the log, but may be scaled or dropped."""
    implied = dict(implied or {})
    boot, features = boot_for(reading, workers, forced), workers.features
    dialect, servers = _dialect_of(reading), pairs.servers_of(boot)
    model = forced.get("model", implied.pop("model", boot.model))
    logged = pairs.of_both(
        boot, lambda one: dialect.settings(one, model) | config_of(implied, one.role)
    )
    logged = dialect.restated(logged, dict(forced))
    named = {split_key(key)[1] for key in logged}
    # Where the arguments line is whole, one that it leaves unset must not be drawn.
    optional = (features.keys - {*SIM_KEYS, *CONFIG_TYPES}) | {
        _DRAFTS,
        "max_queued_requests",
        "connector",
    }
    optional -= {*dialect.sizes.always_large}
    absent = set(optional - named if boot.all_arguments else ())
    dropped = {key: why for one in servers for key, why in _unused(one, dialect, named).items()}
    values: dict[str, Any] = {"model": model} if model else {}
    geometry = registry.record_of(workers.target).geometry
    if boot.role or any(is_for_two_servers(key, geometry) for key in forced):
        values["disaggregated"] = True
    else:
        absent.add("disaggregated")
    if "tree_core" in features.keys and boot.tree_core in features.tree_cores:
        values["tree_core"] = boot.tree_core
    for key, value in logged.items():
        name = split_key(key)[1]
        passed_on = name in features.keys and name not in dialect.unscalable
        if key in forced or name in forced or value == "auto":
            continue
        is_default = value == (passed_on and features.defaults.get(name, False))
        if is_default and name not in (*CONFIG_TYPES, RESERVE, "deferred_release"):
            absent |= {name} - {*dialect.sizes.always_large}
        elif name not in CONFIG_TYPES and not passed_on:
            dropped[name] = NOT_OURS
        else:
            try:
                checked = checked_settings({key: value})
                config = {key: value for key, value in checked.items() if key not in SIM_KEYS}
                check_config(registry.record_of(workers.target), config)
                values |= checked
            except ScenarioError as error:
                dropped[key] = str(error)
    for side in SIDES if boot.role and values.get("store") else ():
        if HOST_CACHE not in config_of(values, side):  # Or the other's store would give it one.
            values[f"{side}.{HOST_CACHE}"] = False
    return Setting(
        values=values | dict(forced),
        forced=frozenset(forced),
        absent=frozenset(absent - forced.keys()),
        dropped={key: reason for key, reason in dropped.items() if key not in forced},
        sizes=dialect.sizes,
    )


def _unused(boot: Boot, dialect: Dialect, named: Set[str]) -> dict[str, str]:
    dropped = dict.fromkeys(boot.other_arguments, NOT_OURS)
    dropped |= dict.fromkeys(boot.unread_arguments, "its value could not be read")
    for_any_model = {key for kind in get_args(Model) for key in dialect.settings(boot, kind)}
    left_out = (for_any_model & boot.config.keys()) - named
    return dropped | {key: OTHER_MODEL for key in sorted(left_out) if boot.config[key] is not False}
