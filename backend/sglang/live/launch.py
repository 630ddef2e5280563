"""The arguments, variables and command that give a real SGLang a scenario's settings."""

import json
import math

from slotsim.backend.live.serving import Expanded, Launch, command_line, flags_of, real_seconds
from slotsim.backend.sglang import features
from slotsim.backend.sglang.features.mamba import NO_TRACKING
from slotsim.backend.sglang.features.speculation import ALGORITHM, TOKENS, has_draft_model
from slotsim.backend.sglang.features.switches import VARIABLES
from slotsim.backend.shared.defaults import page_tokens
from slotsim.scenarios.events import SIDES, Event, Submit
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import AUTO, CONFIG_TYPES, Config, Model, Sim
from slotsim.scenarios.sides import config_of

_MODELS: dict[Model, str] = {
    "full": "a model with full attention only, such as Llama",
    "swa": "a model with a sliding window, such as GPT-OSS",
    "mamba": "a model with linear attention, such as Qwen3-Next",
    "mla": "a model with latent attention, such as DeepSeek",
    "swa+mamba": "a model with a sliding window and a state, such as Inkling",
    "mla+mamba": "a model with latent and linear attention, such as Kimi Linear",
}
_URL = "http://127.0.0.1:30000"
_PORTS = {"prefill": 30001, "decode": 30002}
_START = ("python", "-m", "sglang.launch_server")


def launch(scenario: Scenario) -> Launch:
    sim = scenario.sim
    notes = [
        f"MODEL is {'Unlimited-OCR' if sim.output_window else _MODELS[sim.model]}.",
        "SGLANG_ADMIN_API_KEY is any secret. Export it for the server and for the client.",
    ]
    if any(map(has_draft_model, scenario.server_configs)):
        notes.append("DRAFT_MODEL is a draft model for it.")
    if any(config.get(NO_TRACKING) for config in scenario.server_configs):
        notes.append(f"{NO_TRACKING} has no flag. Make True its default in your SGLang.")
    if not sim.disaggregated:
        arguments = arguments_of(sim, scenario.config)
        return Launch(
            commands=(_command(sim, arguments),),
            notes=tuple(notes),
            url=_URL,
            settings={key: value for key, value in arguments.items() if value != "NEXTN"},
            page_tokens=page_tokens(arguments),
            learns_drafts=arguments.get(ALGORITHM) == "NGRAM",
            is_lossy=bool(arguments.get("enable_int8_mamba_checkpoint")),
        )
    commands, routes = [], ["python", "-m", "sglang_router.launch_router", "--pd-disaggregation"]
    for gpu, side in enumerate(SIDES):
        own: Config = {"disaggregation_mode": side, "port": _PORTS[side], "base_gpu_id": gpu}
        commands.append(_command(sim, arguments_of(sim, config_of(scenario.config, side)) | own))
        routes += [f"--{side}", f"http://127.0.0.1:{_PORTS[side]}"]
    commands.append(command_line({}, [*routes, "--host", "127.0.0.1", "--port", "30000"]))
    notes.append("The client talks to the router, and cannot check the arguments behind it.")
    page = page_tokens(scenario.server_configs[0])
    return Launch(
        commands=tuple(commands), notes=tuple(notes), url=_URL, settings={}, page_tokens=page
    )


def arguments_of(sim: Sim, config: Config) -> Config:
    """With slotsim's defaults, since the pools must be as small as they were in the finding."""
    full = features.complete(sim, config)
    full.setdefault(
        "context_length", int(full["max_total_tokens"]) * int(full.get("dcp_size", 1)) + 1
    )
    if TOKENS in full and not has_draft_model(full):
        full |= {ALGORITHM: "NGRAM", "speculative_ngram_max_bfs_breadth": 1}
    if sim.store:
        full["hicache_storage_backend"] = "file"
    if sim.prefetch_threshold is not None:
        extra = {"prefetch_threshold": sim.prefetch_threshold}
        full["hicache_storage_backend_extra_config"] = json.dumps(extra)
    if "swa" in sim.pools:
        full["json_model_override_args"] = json.dumps({"sliding_window": sim.sliding_window})
    return {key: value for key, value in full.items() if key not in CONFIG_TYPES or value != AUTO}


def variables_of(sim: Sim) -> dict[str, str]:
    waits = {
        "SGLANG_REQ_WAITING_TIMEOUT": sim.waiting_timeout_ms,
        "SGLANG_REQ_RUNNING_TIMEOUT": sim.running_timeout_ms,
        "SGLANG_DISAGGREGATION_DEFERRED_DECODE_KV_RELEASE_TIMEOUT": sim.release_timeout_ms,
    }
    whole_waits = {
        "SGLANG_DISAGGREGATION_BOOTSTRAP_TIMEOUT": sim.bootstrap_timeout_ms,
        "SGLANG_DISAGGREGATION_WAITING_TIMEOUT": sim.transfer_timeout_ms,
    }
    values = {
        **{name: ms and real_seconds(ms) for name, ms in waits.items()},
        **{name: ms and math.ceil(real_seconds(ms)) for name, ms in whole_waits.items()},
        "SGLANG_DISAGGREGATION_DEFERRED_DECODE_KV_RELEASE": sim.deferred_release,
        "SGLANG_OPT_MAMBA_SKIP_DECODE_LOCK": sim.skip_decode_lock or None,
        **{names[0]: getattr(sim, key) for key, names in VARIABLES.items()},
        "SGLANG_SWA_EVICTION_INTERVAL": sim.window_free_interval,
        "SGLANG_UNIFIED_RADIX_TREE_CORE_BACKEND": sim.tree_core,
    }
    return {name: str(value) for name, value in values.items() if value is not None}


def unsendable(event: Event) -> str | None:
    if isinstance(event, Submit) and event.skip_insert:
        return "with skip_insert a request names an address, and confirm sends none"
    return None


def _command(sim: Sim, arguments: Config) -> str:
    named: Config = {"model_path": Expanded('"$MODEL"')}
    if has_draft_model(arguments):
        named["speculative_draft_model_path"] = Expanded('"$DRAFT_MODEL"')
    key = {"admin_api_key": Expanded('"$SGLANG_ADMIN_API_KEY"')}
    flagged = {name: value for name, value in arguments.items() if name != NO_TRACKING}
    return command_line(variables_of(sim), [*_START, *flags_of(named | flagged | key)])
