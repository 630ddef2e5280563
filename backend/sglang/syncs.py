"""Which of SGLang's waits for the device are its pool code's. The stand-ins' are exempt."""

import re
from types import FrameType

from slotsim.backend.operations.order import merge
from slotsim.backend.protocol import SyncRules
from slotsim.backend.sglang import source
from slotsim.backend.sglang.device import Device, current
from slotsim.backend.sglang.frames import is_adapter_file, is_engine_file
from slotsim.backend.sglang.stations.hooks import Running
from slotsim.backend.sites import short_path
from slotsim.backend.sync.callers import callers, site_of
from slotsim.invariants.step import Site
from slotsim.scenarios.scenario import Scenario, Station

_HELPERS = re.compile(r"sglang/(srt/utils|kernels)/")
"""Their waits are their callers'."""

_POOL_FILES = re.compile(
    r"sglang/srt/(mem_cache/|session/|managers/schedule_(batch|policy)\.py"
    r"|managers/scheduler_components/(prefill_admission|request_retirer)\.py)"
)


def install(device: str) -> SyncRules:
    Device.sees_implicit_waits = True
    if device != "cuda":
        # Told that it cannot pin memory, SGLang makes copies block that would not on a GPU.
        places = (f"utils.{module}:is_pin_memory_available" for module in ("device", "common"))
        source.wrap(*places, around=lambda *_, **__: True, required=False)
    return SyncRules(site=_site, station=_station, blind_spot=_blind_spot, on_wait=_order)


def _site() -> Site | None:
    frame = _waiter()
    site = frame and site_of(frame)
    return site if site and _is_pool_code(site) else None


def _order() -> None:
    """Each such wait is for the current stream, so nothing that follows races with its work."""
    if _waiter() is not None:
        device = current()
        merge(device.lanes.actor.implied, device.stream().clock)


def _waiter() -> FrameType | None:
    """SGLang's frame that waits, or None if a stand-in does."""
    for frame in callers():
        filename = frame.f_code.co_filename
        if filename == __file__:
            continue
        if is_adapter_file(filename) and frame.f_code.co_name != "wrapper":
            return None
        if is_engine_file(filename) and not _HELPERS.match(short_path(filename)):
            return frame
    return None


def _is_pool_code(site: Site) -> bool:
    """The rest is the model's side, such as reading its tokens. A plugin's code always counts."""
    if not site.file.startswith("sglang/") or "mamba" in site.function:
        return True
    return _POOL_FILES.match(site.file) is not None


def _station() -> Station | None:
    """The innermost. The next step may be another's, such as an eviction that this one calls."""
    visits = Running.stepper.visits if Running.stepper else []
    return visits[-1].station if visits else None


def _blind_spot(scenario: Scenario) -> str | None:
    if scenario.sim.tree_core == "rust":
        return "host syncs inside the Rust tree core, or on the tensors that it returns"
    return None
