"""What the loaded vLLM can be asked for, and the refusal of all else before anything runs."""

import functools

from vllm.v1.engine.core import EngineCore

from slotsim.backend.protocol import Features
from slotsim.backend.vllm import settings, situations, source
from slotsim.backend.vllm.draws import drafts_pass_a_block
from slotsim.backend.vllm.translation import connector_of, implied
from slotsim.errors import Unsupported
from slotsim.scenarios import events as ev
from slotsim.scenarios.options import OF_OPERATORS
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import AUTO, HOST_CACHE, Config, Value

_EVENTS = ("submit", "abort", "abort_all", "flush", "pause", "resume", "refuse", "evict", "retract")
_OPTIONS = {"n", "ignore_eos", "cache_salt", "logprob_start", *OF_OPERATORS}
_SIM_KEYS = ("model", "sliding_window", "layer_ratio", "accept", "connector")
_INTERVAL = "prefill_schedule_interval"
_LACKS = {
    "open": "vLLM has no sessions: send each turn as a submit whose prompt has the history.",
    "close": "vLLM has no sessions, so there is none to close.",
    "drop": "vLLM has no tree to drop: use flush, which resets its prefix cache.",
    "fail": "vLLM's offloading connectors have no store or wire that could fail here.",
}


def offer() -> Features:
    keys = {key for key in settings.TYPES if key not in settings.ARGUMENTS}
    defaults = {key: source.ARGUMENTS[key] for key in settings.ARGUMENTS if key in source.ARGUMENTS}
    if not _paces_prefills():
        defaults.pop(_INTERVAL, None)
    # vLLM leaves these unset, and then switches them on where it can.
    defaults |= dict.fromkeys((settings.CACHING, settings.CHUNKS, settings.ASYNC), True)
    keeps_host = source.takes(EngineCore.pause_scheduler, "reset_connector")
    return Features(
        events=frozenset(_EVENTS),
        options=frozenset(_OPTIONS if keeps_host else _OPTIONS - {"pause keep_host"}),
        refusal_exits=("budget",),
        keys=frozenset({*_SIM_KEYS, *keys, *defaults}),
        defaults={key: value for key, value in defaults.items() if isinstance(value, Value)},
        lanes=("forward", "load", "write"),
        situations=situations.OFFERED,
    )


@functools.cache
def _paces_prefills() -> bool:
    in_core, _ = source.attributes_set_by(EngineCore.__init__)
    return _INTERVAL in in_core or source.says("v1/core/sched/scheduler.py", _INTERVAL)


def check(scenario: Scenario, config: Config) -> None:
    for index, event in enumerate(scenario.events):
        if problem := _problem_with(event, scenario):
            raise Unsupported(problem[1], ("events", index, problem[0]))
    for key in scenario.config:
        if wrong := _problem_with_key(key, scenario, config):
            raise Unsupported(wrong, ("config", key))
    if drafts_pass_a_block({"model": scenario.sim.model, **config}):
        message = (
            f"a Mamba block must have more tokens than the {config[settings.DRAFTS]} drafts of a "
            "step, as it always has on a GPU. Raise block_size."
        )
        raise Unsupported(message, ("config", settings.BLOCK))
    if connector_of(scenario.sim, config) == "simple" and not config[settings.CACHING]:
        message = "vLLM turns this connector off without prefix caching, so nothing would test it."
        raise Unsupported(message, ("sim", "connector"))


def _problem_with(event: ev.Event, scenario: Scenario) -> tuple[str, str] | None:
    match event:
        case ev.Refuse() if event.exit != "budget":
            return "exit", f'vLLM has no {event.exit} exit from admission: use "budget".'
        case ev.Evict() if event.pool.removeprefix("host-") not in scenario.sim.pools:
            return "pool", f"A {scenario.sim.model} model has no {event.pool} blocks."
    return ("do", _LACKS[event.do]) if event.do in _LACKS else None


def _problem_with_key(key: str, scenario: Scenario, config: Config) -> str | None:
    value, connector = scenario.config[key], connector_of(scenario.sim, config)
    argument, meant = implied(scenario.config).get(key, (key, value))
    if config.get(argument, meant) != meant:
        return f"{key} is vLLM's {argument}, which is set to {config[argument]!r}. Keep one."
    if settings.SIZED_BY.get(key) in scenario.config and value != AUTO:
        return f"{key} sizes the pool that {settings.SIZED_BY[key]} sets. Keep one."
    if key == HOST_CACHE and connector and not value:
        return f'connector = "{connector}" in [sim] is a host cache. Keep one.'
    if key == "enable_int8_mamba_checkpoint" and value:
        return "vLLM has no int8 checkpoints. Remove it."
    if key == "mamba_cache_mode" and (value == "align") == config[settings.CACHING]:
        return None  # Later releases have no such argument, since it follows from this.
    if key in settings.ARGUMENTS and key not in source.ARGUMENTS:
        return f"{source.NAME} has no argument {key!r}. Remove it."
    if key == _INTERVAL and not _paces_prefills():
        return f"{source.NAME} reads {key} only with data parallelism. Remove it."
    if key in settings.CONNECTOR and key not in settings.OF_CONNECTOR.get(connector or "", ()):
        owner = next(name for name, keys in settings.OF_CONNECTOR.items() if key in keys)
        return f'{key} needs connector = "{owner}" in [sim].'
    return None
