"""The command that gives a real vLLM a scenario's settings."""

import json
import shlex

from slotsim.backend.live.serving import Expanded, Launch, command_line, flags_of
from slotsim.backend.vllm import settings
from slotsim.backend.vllm.settings import BLOCK, DRAFTS, HOST_BLOCKS, METHOD
from slotsim.backend.vllm.translation import PRIORITIES, complete, connector_of
from slotsim.scenarios.events import Pause
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import Config

_LAYERS = {"mla": "latent attention", "swa": "a sliding window", "mamba": "Mamba layers"}


def launch(scenario: Scenario) -> Launch:
    sim, full = scenario.sim, complete(scenario.sim, scenario.config)
    arguments: Config = {key: full[key] for key in settings.ARGUMENTS if key in full}
    wanted = {**arguments, "num_speculative_tokens": full.get(DRAFTS), "kv_connector": None}
    layers = " and ".join(_LAYERS.get(part, "full attention only") for part in sim.model.split("+"))
    notes = [f"MODEL is a model with {layers}."]
    if "mamba" in sim.pools:
        notes.append(
            "vLLM enlarges a block until it holds a Mamba state, so the model's state must be "
            f"no larger than the keys and values of {full[BLOCK]} tokens."
        )
    if "swa" in sim.pools:
        arguments["hf_overrides"] = json.dumps({"sliding_window": sim.sliding_window})
    if DRAFTS in full:
        arguments["speculative_config"] = _speculation(full)
        if str(full[METHOD]).startswith("eagle"):
            notes.append("DRAFT_MODEL is a draft model for it.")
    if connector := connector_of(sim, scenario.config):
        arguments["kv_transfer_config"] = _connector(settings.CONNECTORS[connector], full)
        wanted["kv_connector"] = settings.CONNECTORS[connector]
        arguments.setdefault("disable_hybrid_kv_cache_manager", False)
        notes.append("BLOCK_BYTES is the size of one of its blocks, over all layers.")
    if any(isinstance(event, Pause) and event.sleep for event in scenario.events):
        arguments["enable_sleep_mode"] = True
    words = ["vllm", "serve", Expanded('"$MODEL"'), "--host", "127.0.0.1"]
    command = command_line({"VLLM_SERVER_DEV_MODE": 1}, words + flags_of(arguments, negated=True))
    return Launch(
        commands=(command,),
        notes=tuple(notes),
        url="http://127.0.0.1:8000",
        settings=wanted,
        page_tokens=int(full[BLOCK]),
        negates_priority=bool(full.get(PRIORITIES)),
    )


def _speculation(full: Config) -> str:
    method = str(full[METHOD])
    config = {"method": method, "num_speculative_tokens": full[DRAFTS]}
    if method.startswith("eagle"):
        return _with(config | {"model": "@"}, "@", '"$DRAFT_MODEL"')
    if method.startswith("ngram"):
        config |= {
            "method": "ngram_gpu" if full[settings.ASYNC] else method,
            "prompt_lookup_max": 3,
        }
    return json.dumps(config)


def _connector(name: str, full: Config) -> str:
    extra = {key: full[key] for key in settings.CONNECTOR if key in full and key != HOST_BLOCKS}
    config = {
        "kv_connector": name,
        "kv_role": "kv_both",
        "kv_connector_extra_config": extra | {"cpu_bytes_to_use": "@"},
    }
    return _with(config, '"@"', f"$(({int(full[HOST_BLOCKS])} * ${{BLOCK_BYTES}}))")


def _with(config: object, gap: str, expansion: str) -> Expanded:
    """JSON with one gap that the shell fills. A scenario's values never have an @."""
    return Expanded(expansion.join(map(shlex.quote, json.dumps(config).split(gap))))
