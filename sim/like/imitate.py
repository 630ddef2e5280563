"""Hold what a server sets, scale its sizes down, and leave to the engine what it leaves."""

from typing import Any

from slotsim.backend import registry
from slotsim.backend.protocol import Features
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.settings import AUTO, pools_of
from slotsim.scenarios.validate import SIM_KEYS
from slotsim.sim.like.records import Like
from slotsim.sim.like.server import Server
from slotsim.sim.repro.scaling import SMALL_ENOUGH, held_of, settle
from slotsim.sim.repro.setting import NOT_OURS, OTHER_MODEL, Setting, setting_of
from slotsim.sim.workers.protocol import Workers

IN_PAGES = ("chunked_prefill_size", "mamba_track_interval", "max_total_tokens")
"""Every server has these sizes, and their defaults are large, so they are always scaled."""
_OF_A_SERVER = frozenset(
    {"max_uncached_tokens", "skip_decode_lock", "tree_core"}
    | {"running_timeout_ms", "waiting_timeout_ms", "store", "store_zero_copy"}
)
"""The keys of `[sim]` that a server sets or does not. The others are ours to draw."""


def imitate(server: Server, workers: Workers) -> Like:
    boot, features = server.reading.boot, workers.features
    launched = server.dialect.launched(boot, server.served)
    implied = {"model": server.served.kind, **launched.values}
    setting = setting_of(server.reading, workers, server.forced, implied)
    engines_own = _leave_to_the_engine(server, setting, workers)

    def space() -> Space:
        unread = SMALL_ENOUGH.keys() & set(boot.unread_arguments)
        drawn = {*IN_PAGES, *launched.drawn, *setting.values, *unread}
        absent = (features.keys - (set(SIM_KEYS) - _OF_A_SERVER)) - drawn
        if setting.values.get("tree_core") == "python":
            absent |= {"compare_cores"}  # It would run a core that this server does not.
        return Space(held=held_of(setting), absent=frozenset(absent))

    settle(setting, workers, space)
    if "tree_core" in engines_own and setting.dropped.pop("tree_core", ""):
        setting.values["tree_core"] = features.tree_cores[0]  # As a server falls back to it.
    held, notes = dict(space().held), [*launched.notes, *boot.notes, *server.reading.notes]
    if (record := registry.record_of(workers.target)).name in registry.BUILT_IN:
        notes.append(
            f"This is slotsim's built-in engine. To test {server.dialect.title} itself, "
            "add --engine VERSION or --engine PATH."
        )
    named = (*boot.variables, *boot.config, *boot.switched_off)
    unused = dict.fromkeys(named, NOT_OURS) | setting.dropped
    at_default = {
        key: value
        for key, value in sorted(boot.config.items())
        if key in features.keys - setting.values.keys() - setting.dropped.keys()
        and value in (AUTO, features.defaults.get(key, False))
    }
    return Like(
        name=server.reading.name,
        model_source=server.served.source,
        held=dict(sorted(held.items())),
        engines_own=frozenset(engines_own & held.keys()),
        absent=space().absent,
        at_default=at_default,
        scaled={key: size for key, size in sorted(setting.values.items()) if key not in held},
        left_out={
            key: _reason(server, key, why, held, is_the_engines=record.dialect is not None)
            for key, why in sorted(unused.items())
            if key not in {*launched.used, *setting.values}
            and not _says_nothing(key, boot.config.get(key), features)
        },
        notes=tuple(notes),
    )


def _leave_to_the_engine(server: Server, setting: Setting, workers: Workers) -> set[str]:
    """Our own defaults are not the engine's, so what the server did not choose is held too."""
    boot, features = server.reading.boot, workers.features
    own: dict[str, Any] = {"max_running_requests": AUTO}
    if "mamba" in pools_of(setting.values["model"]):
        own["max_mamba_cache_size"] = AUTO
    chosen = {*boot.config, *boot.unread_arguments} - set(boot.worked_out)
    if "tree_core" in setting.values:
        chosen.add("tree_core")
    own["tree_core"] = features.tree_cores[-1]  # An engine offers a compiled one as its default.
    own = {key: own[key] for key in own if key in features.keys - chosen - setting.forced}
    setting.values |= own
    return set(own)


def _says_nothing(key: str, value: object, features: Features) -> bool:
    """A log has every argument, also one that is off or at its default."""
    is_default = value is not None and value in (AUTO, features.defaults.get(key, AUTO))
    return is_default or value is False or (value == 1 and key.endswith("p_size"))


def _reason(
    server: Server, key: str, why: str, held: dict[str, Any], *, is_the_engines: bool
) -> str:
    if why == OTHER_MODEL:
        return f"a {held['model']} model has no pool that it is for"
    if why != NOT_OURS:
        return why.rstrip(".")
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
