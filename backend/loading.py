"""Import the engine that a target names, and hold each scenario against its record."""

import functools
import sys
from pathlib import Path

from msgspec.structs import replace

from slotsim.backend import bytecode, overlay, registry
from slotsim.backend.code import code_of
from slotsim.backend.protocol import Backend, Deployment, Engine, Features, Target
from slotsim.backend.record import EngineRecord
from slotsim.backend.releases import is_release, locate
from slotsim.backend.settings import check_config
from slotsim.backend.sync import watched
from slotsim.errors import SlotsimError, Unsupported
from slotsim.scenarios.events import AbortAll, Evict, Fail, Message
from slotsim.scenarios.generate.servers import is_for_two_servers
from slotsim.scenarios.options import ALL_OPTIONS, TIMEOUTS, options_of
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import HOST_CACHE, WIRE_KEYS, Sim
from slotsim.scenarios.sides import config_of, needs_two_servers, place_of

_PLAIN = Sim()


def needs_own_process(target: Target) -> bool:
    """A process can hold one version of an engine, and some engines patch it for good."""
    is_apart = bool(target.engine or target.files or target.isolated)
    return is_apart or registry.record_of(target).patches_process


def load(target: Target) -> Engine:
    if target.sources or target.files:
        overlay.install(target)
    record = registry.record_of(target)
    if (folder := locate(record, target.engine)) is not None:
        bytecode.keep_for(folder, is_ours=is_release(target.engine or ""))
        sys.path.insert(0, str(folder))
    engine = watched.load(target, record.load) if target.check == "sync" else record.load(target)
    imported = getattr(sys.modules.get(record.package), "__file__", None)
    if folder and imported and not Path(imported).is_relative_to(folder):
        raise SlotsimError(f"{record.title} was imported from {imported}, and not from {folder}.")
    build = functools.partial(_build, record, engine)
    renamed = engine.renamed or target.renamed
    return replace(
        engine, build=build, geometry=record.geometry, renamed=renamed, code=code_of(target)
    )


def _build(
    of: EngineRecord, engine: Engine, scenario: Scenario, *, record: bool
) -> Backend | Deployment:
    check_config(of, scenario.config)
    _check_servers(of, engine.features, scenario)
    _check_offered(of, engine.features, scenario)
    backend = engine.build(scenario, record=record)  # Its own refusals have the better advice.
    # A bare factory need not say what it takes.
    if ":" not in of.name and (refusal := _refusal(of.title, engine.features, scenario)):
        backend.close()
        raise refusal
    return backend


def _check_servers(of: EngineRecord, features: Features, scenario: Scenario) -> None:
    """One server would ignore what is meant for two, and pass."""
    if scenario.sim.disaggregated:
        if "disaggregated" not in features.keys:
            message = (
                f"{of.title} runs here as one server, with no wire to another, so it cannot be "
                "disaggregated. docs/disaggregation.md says what can."
            )
            raise Unsupported(message, ("sim", "disaggregated"))
        _check_host_evictions(scenario)
        return
    advice = "needs two servers. Set disaggregated = true in [sim], or remove it."
    for key in (key for key in WIRE_KEYS if getattr(scenario.sim, key) != getattr(_PLAIN, key)):
        if key != "fail_on_risks":  # A search holds it for all its runs.
            raise Unsupported(f"{key} {advice}", ("sim", key))
    for key in (key for key in scenario.config if is_for_two_servers(key, of.geometry)):
        raise Unsupported(f"{key} {advice}", place_of(key))
    for index, event in enumerate(scenario.events):
        if needs_two_servers(event):
            what = f"a {event.call} call" if isinstance(event, Fail) else "side"
            raise Unsupported(f"{what} {advice}", ("events", index))


def _check_host_evictions(scenario: Scenario) -> None:
    for index, event in enumerate(scenario.events):
        if isinstance(event, Evict) and event.is_on_host and (side := event.side):
            by_store = scenario.sim.store and side == "prefill"
            if not config_of(scenario.config, side).get(HOST_CACHE, by_store):
                message = f"the {side} server has no host cache. Name the other, or give it one."
                raise Unsupported(message, ("events", index, "side"))


def _check_offered(of: EngineRecord, features: Features, scenario: Scenario) -> None:
    """An engine that was written without these in mind would ignore them, and pass."""
    title, usual = of.title, "Remove it, or have the backend offer it in its `features.{}`."

    def advice(name: str, field: str) -> str:
        return of.advice.get(name, usual.format(field))

    for key in TIMEOUTS:
        if getattr(scenario.sim, key) is not None and key not in features.keys:
            raise Unsupported(f"{title} has no {key}. {advice(key, 'keys')}", ("sim", key))
    for index, event in enumerate(scenario.events):
        if isinstance(event, AbortAll) and event.do not in features.events:
            message = f"{title} takes no {event.do} event. {advice(event.do, 'events')}"
            raise Unsupported(message, ("events", index, "do"))
        if isinstance(event, Fail) and event.is_stores and not scenario.sim.store:
            message = "there is no store to fail. Set store = true in [sim], or remove the event."
            raise Unsupported(message, ("events", index, "do"))
        if isinstance(event, Evict) and event.is_on_host and not scenario.has_host_cache:
            message = f"there is no host pool to evict from. Set {HOST_CACHE} = true in [config]."
            raise Unsupported(message, ("events", index, "pool"))
        for name in (name for name in options_of(event) if name not in features.options):
            message = (
                f"{title} takes no {event.do} with {name.split()[-1]}. {advice(name, 'options')}"
            )
            raise Unsupported(message, ("events", index, ALL_OPTIONS[name].key))


def _refusal(title: str, features: Features, scenario: Scenario) -> Unsupported | None:
    """A run must not pass without a setting or an event that the engine has only ignored."""
    for key in Sim.__struct_fields__:
        is_set = getattr(scenario.sim, key) != getattr(_PLAIN, key)
        if is_set and key not in ("latency_ms", "races") and key not in features.keys:
            return Unsupported(f"{title} has no setting {key!r}. Remove it.", ("sim", key))
    for index, event in enumerate(scenario.events):
        if isinstance(event, Message) and event.do not in features.events:
            return Unsupported(f"{title} takes no {event.do} event.", ("events", index, "do"))
    return None
