"""Load the built-in engine on the plain pool or the torch pool, with or without a fault."""

import pkgutil
from collections.abc import Callable
from typing import get_args

from slotsim.backend.builtin.adapter import BuiltIn
from slotsim.backend.builtin.config import Settings, resolve
from slotsim.backend.builtin.faults import FAULTS
from slotsim.backend.builtin.memory import Memory
from slotsim.backend.builtin.parts import Parts
from slotsim.backend.builtin.plain_pool import PlainMemory
from slotsim.backend.protocol import Engine, Features, Info, Target
from slotsim.backend.shared import tiers
from slotsim.errors import SlotsimError, require_extra, suggest
from slotsim.invariants.situations import COMMON, OF_CLIENTS
from slotsim.scenarios.events import Message, RefusalExit
from slotsim.scenarios.options import OPTIONS, TIMEOUTS
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import CONFIG_TYPES, HOST_CACHE

SIM_KEYS = ("model", "sliding_window", "max_uncached_tokens", "accept", "skip_decode_lock")

HOST_SITUATIONS = {
    *("write-through", "host-full", "eviction-host"),
    *("load-back", "load-back-state", "load-back-declined"),
}

FEATURES = Features(
    events=frozenset(kind.__struct_config__.tag for kind in get_args(Message)) - {"fail"},
    options=frozenset(OPTIONS),
    refusal_exits=get_args(RefusalExit),
    keys=frozenset({*SIM_KEYS, *TIMEOUTS, *CONFIG_TYPES, HOST_CACHE, tiers.RATIO}),
    lanes=("forward", "load", "write"),
    situations=frozenset({*COMMON, *OF_CLIENTS, *HOST_SITUATIONS}),
)


def load(target: Target) -> Engine:
    if target.backend == "torch":
        require_extra("torch", "--backend torch", "torch")
    parts = _parts(target)
    new_memory = _torch_memory(target, parts) if target.backend == "torch" else parts[PlainMemory]

    def build(scenario: Scenario, *, record: bool) -> BuiltIn:
        settings = resolve(scenario)
        info = Info(
            backend=target.backend, engine="built-in", device=target.device, config=settings.config
        )
        return BuiltIn(info, settings, new_memory(settings), parts, record=record)

    if target.check != "sync":
        return Engine(build, FEATURES)
    from slotsim.backend.builtin.torch_syncs import RULES

    return Engine(build, FEATURES, RULES)


def _parts(target: Target) -> Parts:
    if target.fault is None:
        return Parts()
    if target.fault not in FAULTS:
        raise SlotsimError(f"there is no fault {target.fault!r}. {suggest(target.fault, FAULTS)}")
    part = FAULTS[target.fault].part
    if not isinstance(part, str):
        return Parts(part)
    if target.backend != "torch":
        raise SlotsimError(f"the fault {target.fault} is in the torch pool: add --backend torch.")
    return Parts(pkgutil.resolve_name(part))


def _torch_memory(target: Target, parts: Parts) -> Callable[[Settings], Memory]:
    from slotsim.backend.builtin.torch_device import find_device
    from slotsim.backend.builtin.torch_pool import TorchMemory

    device = find_device(target.device)
    return lambda settings: parts[TorchMemory](settings, device)
