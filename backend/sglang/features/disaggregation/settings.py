"""What each of the two servers starts with, and what cannot run on two."""

import math
import os
import re

from msgspec.structs import replace

from slotsim.backend.sglang import source
from slotsim.backend.sglang.features.disaggregation import (
    OF_A_ROLE,
    OFFLOAD,
    POLICY,
    RADIX,
    RESERVE,
)
from slotsim.backend.sglang.features.speculation import ALGORITHM, has_draft_model
from slotsim.backend.shared.defaults import with_defaults
from slotsim.errors import ScenarioError, Unsupported
from slotsim.scenarios import events, sides
from slotsim.scenarios.events import Side
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import HOST_CACHE, Sim

_PREFIX = "SGLANG_DISAGGREGATION_"
_DEFERRED = f"{_PREFIX}DEFERRED_DECODE_KV_RELEASE"
_VARIABLES = {
    "bootstrap_timeout_ms": f"{_PREFIX}BOOTSTRAP_TIMEOUT",
    "transfer_timeout_ms": f"{_PREFIX}WAITING_TIMEOUT",
    "release_timeout_ms": f"{_DEFERRED}_TIMEOUT",
    "deferred_release": _DEFERRED,
}
_USERS_OWN = {key: os.environ.get(name) for key, name in _VARIABLES.items()}
_USUAL_TIMEOUT_S, _USUAL_HOLD_S = 300, 30
_USUAL_RESERVE, _RESERVE_SHARE = 512, 32
_ALIKE = (("page_size", 1), (POLICY, "early"))
_ON_ONE_SERVER = {
    "tp_size": "prefill would wait for its other ranks, and only the first runs",
    "dcp_size": "prefill would wait for its other ranks, and only the first runs",
    "enable_unified_memory": "slotsim cannot follow a write into pages that move",
}


def scenario_of(scenario: Scenario, side: Side) -> Scenario:
    """The scenario as that server alone would have it."""
    sim, config = scenario.sim, sides.config_of(scenario.config, side)
    if side == "prefill":
        decode = sides.config_of(scenario.config, "decode")
        if config.get(HOST_CACHE) is False and (decode.get(OFFLOAD) or decode.get(HOST_CACHE)):
            sim = replace(sim, store=False)
        return replace(scenario, sim=sim, config=config)
    # SGLang's own reserve would admit nothing to a small pool.
    pool_tokens = int(with_defaults(sim, config)["max_total_tokens"])
    config.setdefault(RESERVE, min(_USUAL_RESERVE, max(pool_tokens // _RESERVE_SHARE, 1)))
    if config.get(OFFLOAD):
        config.setdefault(HOST_CACHE, False)
    elif not config.get(HOST_CACHE):
        sim = replace(sim, store=False)
    if not config.get(RADIX):
        sim = replace(sim, tree_core="python")
    return replace(scenario, sim=sim, config=config)


def refuse_unsupported(scenario: Scenario) -> None:
    advice = "Remove it, or disaggregated."
    _refuse_mismatches(scenario)
    for key, value in scenario.config.items():
        name = sides.split_key(key)[1]
        if name in _ON_ONE_SERVER and (value is True or int(value) > 1):
            message = f"{name} runs on one server only: {_ON_ONE_SERVER[name]}. {advice}"
            raise Unsupported(message, sides.place_of(key))
        if name == OFFLOAD and value and not scenario.sim.store:
            message = f"{name} needs a store to offload to. Set store = true in [sim]."
            raise Unsupported(message, sides.place_of(key))
    decode = sides.config_of(scenario.config, "decode")
    if decode.get(OFFLOAD) and decode.get(HOST_CACHE):
        message = f"slotsim follows one host pool on a server. Set {HOST_CACHE} on prefill alone."
        raise Unsupported(message, ("config", "decode", OFFLOAD))
    for index, event in enumerate(scenario.events):
        if field := _needs_one_server(event):
            what = "a session" if field in ("do", "session") else field
            raise Unsupported(f"{what} runs on one server only. {advice}", ("events", index, field))
    for key in ("deferred_release", "release_timeout_ms"):
        if getattr(scenario.sim, key) and not has_deferred_release():
            message = f"{source.engine_name()} has no deferred release. Remove {key}."
            raise Unsupported(message, ("sim", key))


def _refuse_mismatches(scenario: Scenario) -> None:
    """SGLang notices a difference at the first request, if at all, and ignores a key's role."""
    config = scenario.config
    for key in config:
        side, name = sides.split_key(key)
        for role, pattern in OF_A_ROLE.items():
            if side not in (None, role) and re.fullmatch(pattern, name):
                message = f"only the {role} server reads {name}. Move it to [config.{role}]."
                raise Unsupported(message, sides.place_of(key))
    prefill, decode = scenario.server_configs
    pairs = {key: [each.get(key, usual) for each in (prefill, decode)] for key, usual in _ALIKE}
    pairs[ALGORITHM] = [has_draft_model(each) and each[ALGORITHM] for each in (prefill, decode)]
    for name, (ours, theirs) in pairs.items():
        if ours != theirs:
            key = f"decode.{name}" if f"decode.{name}" in config else f"prefill.{name}"
            message = f"slotsim needs the same {name} on both servers. Set it once, in [config]."
            raise Unsupported(message, sides.place_of(key))


def has_deferred_release() -> bool:
    return hasattr(source.find("environ:envs"), _DEFERRED)


def _needs_one_server(event: events.Event) -> str | None:
    if isinstance(event, events.Submit):
        asked = {"session": event.session, "n": event.n > 1, "skip_insert": event.skip_insert}
        return next((field for field, is_asked in asked.items() if is_asked), None)
    return "do" if isinstance(event, events.Open) else None


def placed(error: ScenarioError, scenario: Scenario, side: Side) -> ScenarioError:
    """One server's refusal, with its name and the place that the file has for the key."""
    place = error.place
    if place[:1] == ("config",) and len(place) == 2 and f"{side}.{place[1]}" in scenario.config:
        place = ("config", side, place[1])
    return type(error)(f"on the {side} server, {error}", place)


def set_variables(sim: Sim) -> None:
    """SGLang reads the first two in whole seconds."""
    envs = source.find("environ:envs")
    for key, name in _VARIABLES.items():
        if (variable := getattr(envs, name, None)) is None:
            continue
        value = getattr(sim, key)
        if value is not None and key != "deferred_release":
            value = value / 1000 if key == "release_timeout_ms" else math.ceil(value / 1000)
        value = _USERS_OWN[key] if value is None else value
        if value is None:
            variable.clear()
        else:
            variable.set(value)


def hold_ms(sim: Sim) -> float:
    """Not read from the engine, so that a change which shortens it is no accepted risk."""
    return _asked_ms(sim, "release_timeout_ms", _USUAL_HOLD_S)


def longest_timeout_ms(sim: Sim) -> float:
    return max(_asked_ms(sim, key, _USUAL_TIMEOUT_S) for key in _VARIABLES if key.endswith("_ms"))


def _asked_ms(sim: Sim, key: str, usual_s: float) -> float:
    return float(getattr(sim, key) or 1000 * float(_USERS_OWN[key] or usual_s))
