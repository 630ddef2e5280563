"""Hold what a server sets, scale its sizes down, and leave to the engine what it leaves."""

from typing import Any

from slotsim.backend import registry
from slotsim.backend.protocol import Features
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.logs.pairs import of_both, servers_of
from slotsim.scenarios.logs.reading import Boot
from slotsim.scenarios.settings import AUTO, pools_of
from slotsim.scenarios.sides import config_of, split_key
from slotsim.scenarios.validate import SIM_KEYS
from slotsim.sim.like.records import Like
from slotsim.sim.like.server import Server
from slotsim.sim.repro.scaling import held_of, settle
from slotsim.sim.repro.setting import NOT_OURS, OTHER_MODEL, Setting, boot_for, setting_of
from slotsim.sim.repro.writer import engine_flags, require_same_engine
from slotsim.sim.workers.protocol import Workers

_OF_A_SERVER = frozenset(
    {"max_uncached_tokens", "skip_decode_lock", "tree_core"}
    | {"running_timeout_ms", "waiting_timeout_ms", "store", "store_zero_copy"}
    | {"disaggregated", "deferred_release", "connector"}
    | {"early_window_unlock", "host_only_states", "output_window"}
)
"""The keys of `[sim]` that a server sets or does not. The others are ours to draw."""


def imitate(server: Server, workers: Workers) -> Like:
    require_same_engine(server.reading, workers.target)
    boot, features = boot_for(server.reading, workers, server.forced), workers.features
    servers, config = servers_of(boot), of_both(boot, lambda one: one.config)
    launched = {one.role: server.dialect.launched(one, server.served) for one in servers}
    implied = {"model": server.served.kind, **of_both(boot, lambda one: launched[one.role].values)}
    setting = setting_of(server.reading, workers, server.forced, implied)
    engines_own = _leave_to_the_engine(boot, setting, features)

    def space() -> Space:
        unread = {key for one in servers for key in one.unread_arguments}
        unread &= setting.sizes.small_enough.keys()
        # What only one of two servers sets is not to be drawn for the other.
        scaled = {split_key(key)[1] for key in setting.values.keys() - held_of(setting).keys()}
        drawn = {*setting.sizes.always_large, *setting.values, *scaled, *unread}
        drawn.update(*(each.drawn for each in launched.values()))
        absent = (features.keys - (set(SIM_KEYS) - _OF_A_SERVER)) - drawn
        if setting.values.get("tree_core") == "python":
            absent |= {"compare_cores"}  # It would run a core that this server does not.
        return Space(held=held_of(setting), absent=frozenset(absent))

    settle(setting, workers, space)
    if "tree_core" in engines_own and setting.dropped.pop("tree_core", ""):
        setting.values["tree_core"] = features.tree_cores[0]  # As a server falls back to it.
    held = dict(space().held)
    notes = [note for each in launched.values() for note in each.notes]
    notes += [*boot.notes, *server.reading.notes]
    if (record := registry.record_of(workers.target)).name in registry.BUILT_IN:
        title, flags = server.dialect.title, engine_flags(server.reading)
        notes.append(f"This is slotsim's built-in engine. To test {title} itself, add {flags}.")
    named = [key for one in servers for key in (*one.variables, *config, *one.switched_off)]
    unused = dict.fromkeys(named, NOT_OURS) | setting.dropped
    used = {split_key(key)[1] for key in setting.values}
    used |= config.keys() - server.dialect.restated(config, dict(server.forced)).keys()
    used.update(*(each.used for each in launched.values()))
    at_default = {
        key: value
        for key, value in sorted(config.items())
        if (name := split_key(key)[1]) in features.keys
        and {key, name}.isdisjoint({*setting.values, *setting.dropped})
        and value in (AUTO, features.defaults.get(name, False))
    }
    return Like(
        name=server.reading.name,
        model_source=server.served.source,
        held=dict(sorted(held.items())),
        engines_own=frozenset(engines_own & held.keys()),
        absent=space().absent,
        at_default=at_default,
        scaled={key: size for key, size in sorted(setting.values.items()) if held.get(key) != size},
        left_out={
            name: _reason(server, name, why, held, is_the_engines=record.dialect is not None)
            for key, why in sorted(unused.items())
            if (name := split_key(key)[1]) not in used
            and not _says_nothing(name, config.get(key), features)
        },
        notes=tuple(dict.fromkeys(notes)),
    )


def _leave_to_the_engine(boot: Boot, setting: Setting, features: Features) -> set[str]:
    """Our own defaults are not the engine's, so what the server did not choose is held too."""
    own: dict[str, Any] = {"max_running_requests": AUTO}
    if "mamba" in pools_of(setting.values["model"]):
        own["max_mamba_cache_size"] = AUTO
    if "tree_core" not in setting.values:
        own["tree_core"] = features.tree_cores[-1]  # A compiled one is offered as the default.
    offered = features.keys & {*setting.sizes.crowds, "tree_core"}

    def unchosen(one: Boot) -> dict[str, Any]:
        chosen = {*one.config, *one.unread_arguments} - set(one.worked_out)
        chosen |= config_of(dict.fromkeys(setting.forced), one.role).keys()
        return {key: own[key] for key in own if key in offered - chosen}

    left = of_both(boot, unchosen)
    setting.values = {
        key: value for key, value in setting.values.items() if split_key(key)[1] not in left
    } | left
    return set(left)


def _says_nothing(key: str, value: object, features: Features) -> bool:
    """A log has every argument, also one that is off or at its default."""
    is_default = value is not None and value in (AUTO, features.defaults.get(key, AUTO))
    is_off = value is False and not features.defaults.get(key)
    return is_default or is_off or (value == 1 and key.endswith("p_size"))


def _reason(
    server: Server, key: str, why: str, held: dict[str, Any], *, is_the_engines: bool
) -> str:
    if why == OTHER_MODEL:
        return f"a {held['model']} model has no pool that it is for"
    if why != NOT_OURS:
        return why.partition(". Remove it, or ")[0].rstrip(".")  # That advice is for a scenario.
    if key in server.dialect.unscalable:
        return "the pools are scaled down, and they set this limit"
    if not is_the_engines and key in server.reading.boot.config:
        return "the engine under test has no such setting"
    return (
        server.dialect.why_left_out(key)
        or "it is no setting of the scheduler or its caches that slotsim can check"
    )


def space_of(like: Like) -> Space:
    return Space(held=like.held, absent=like.absent)
