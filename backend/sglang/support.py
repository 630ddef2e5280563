"""What the loaded release can be asked for, and the refusal of all else before anything runs."""

import functools
import importlib.util

from slotsim.backend.protocol import Features
from slotsim.backend.sglang import features, source
from slotsim.backend.sglang.features.disaggregation.settings import has_deferred_release
from slotsim.backend.sglang.launch import argument_choices, argument_defaults
from slotsim.backend.sglang.settings import PUBLISHED, TYPES, WITHHELD
from slotsim.errors import Unsupported, suggest
from slotsim.scenarios import events
from slotsim.scenarios.options import OPTIONS
from slotsim.scenarios.safety import could_reach_out
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import CONFIG_TYPES, Config, Model, Sim, Value, pools_of

_MESSAGES = frozenset(
    {"submit", "abort", "open", "close", "flush", "pause", "resume", "refuse", "evict", "retract"}
    | {"abort_all", "fail"}
)
_SITUATIONS = frozenset(
    {"prefix-hit", "refusal", "chunked-prefill", "mixed-chunk", "eviction-kv"}
    | {"donation-running", "donation-finished", "donation-duplicate-pages"}
    | {"retraction", "preemption", "abort-waiting", "abort-running"}
    | {"rejection", "stop-token", "pause", "flush"}
)


def offer(device: str) -> Features:
    offered = _offered()
    keys = {*offered, *Sim.__struct_fields__}
    keys -= {"max_uncached_tokens", "connector", "layer_ratio"}
    keys.difference_update(*(kind.lacked_keys() for kind in features.kinds()))
    if not has_deferred_release():
        keys -= {"deferred_release", "release_timeout_ms"}
    if device != "cpu":
        keys -= {*features.cpu_only(), "store", "disaggregated"}
    return Features(
        events=_MESSAGES,
        options=frozenset(OPTIONS),
        refusal_exits=("budget",),
        keys=frozenset(keys),
        defaults={key: value for key, value in offered.items() if isinstance(value, Value)},
        tree_cores=("python", "rust") if _has_rust_core() else ("python",),
        lanes=("forward", "load", "write", "store", "wire"),
        situations=_SITUATIONS.union(*(kind.situations for kind in features.kinds())),
    )


def has_own_arguments() -> bool:
    return any(key not in PUBLISHED and not key.startswith("_") for key in argument_defaults())


@functools.cache
def _offered() -> dict[str, object]:
    """This version's arguments that a scenario may set, with their defaults."""
    return {
        key: default
        for key, default in argument_defaults().items()
        if key in TYPES or not (key in WITHHELD or could_reach_out(key) or key.startswith("_"))
    }


def _problem_with_argument(key: str, value: Value) -> str | None:
    if key not in _offered():
        return f"{source.engine_name()} has no server argument {key!r}. {suggest(key, _offered())}"
    default = _offered()[key]
    if key in TYPES or default is None:
        return None
    if not isinstance(default, int | float):
        return f"{key} is neither a number nor a switch, so a scenario cannot set it."
    if isinstance(default, bool) != isinstance(value, bool):
        wanted = "true or false" if isinstance(default, bool) else "a number"
        return f"{key} cannot be {value!r}. Use {wanted}."
    return None


@functools.cache
def _has_rust_core() -> bool:
    """Before it became the default, the core hid some totals and died if asked for a lost node."""
    package = "mem_cache.rust_tree_core"
    if source.module(package) is None:
        return False
    if importlib.util.find_spec(f"sglang.srt.{package}.mem_cache") is None:
        return False
    try:
        found = source.locate(f"{package}.adapter:RustUnifiedTreeCore.component_protected_size")
    except (ImportError, OSError, RuntimeError):
        return False  # It was compiled for another torch.
    return found is not None


def check(scenario: Scenario, config: Config, device: str) -> None:
    engine, sim = source.engine_name(), scenario.sim
    for key, value in config.items():
        if wrong := _problem_with_argument(key, value):
            raise Unsupported(wrong, ("config", key))
    for key in features.cpu_only() if device != "cpu" else ():
        if config.get(key, _offered().get(key)) != _offered().get(key):
            raise Unsupported(f"{key} runs only with --device cpu.", ("config", key))
    for key in sorted(config.keys() - CONFIG_TYPES.keys()):
        value = config[key]
        if value not in (choices := argument_choices().get(key, [value])):
            advice = suggest(str(value), map(str, choices))
            raise Unsupported(f"{engine} has no {key} {value!r}. {advice}", ("config", key))
    if sim.max_uncached_tokens is not None:
        raise Unsupported(
            "SGLang has no gate on uncached tokens: remove max_uncached_tokens, "
            "or use the built-in engine.",
            ("sim", "max_uncached_tokens"),
        )
    if sim.tree_core == "rust" and not _has_rust_core():
        raise Unsupported(
            f"{engine} has no Rust tree core that starts with this Python and torch, "
            'and that slotsim can read: use "python".',
            ("sim", "tree_core"),
        )
    for index, event in enumerate(scenario.events):
        if problem := _problem_with(event, sim.model, config):
            field, message = problem
            raise Unsupported(message, ("events", index, field))


def _problem_with(event: events.Event, model: Model, config: Config) -> tuple[str, str] | None:
    match event:
        case events.Drop():
            return "do", "SGLang cannot drop its tree: use flush, or the built-in engine."
        case events.Refuse() if event.exit != "budget":
            return "exit", f'SGLang has no {event.exit} exit from admission: use "budget".'
        case events.Evict() if event.device_pool not in pools_of(model):
            return "pool", f"A {model} model has no {event.pool} pool."
        case events.Fail() if event.pool not in (None, *pools_of(model)):
            return "pool", f"A {model} model has no {event.pool} pool."
    problems = (kind.problem_with(event, config) for kind in features.kinds())
    return next((("do", problem) for problem in problems if problem), None)
