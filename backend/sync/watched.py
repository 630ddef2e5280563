"""An engine whose steps carry the waits of its pool code."""

import functools
from contextlib import AbstractContextManager
from typing import Any

from msgspec.structs import replace

from slotsim.backend.protocol import Await, Engine, Factory, Loader, Skipped, Target, Turn
from slotsim.backend.sync.names import DEVICE_NAME
from slotsim.errors import SlotsimError
from slotsim.invariants.holds import Census
from slotsim.invariants.step import Site, Step, Sync
from slotsim.scenarios.events import Message
from slotsim.scenarios.scenario import Scenario, Station

_RUST_BLIND_SPOT = "host syncs inside the Rust tree core, or on the tensors that it returns"


def load(target: Target, loader: Loader) -> Engine:
    # The loader goes first: it says so if torch is missing, and SGLang's sets up torch's import.
    named = replace(target, device=DEVICE_NAME) if target.device == "cpu" else target
    engine = loader(named)
    if (target.backend, target.device) == ("torch", "cpu"):
        from slotsim.backend.sync.predictor import Predictor

        # This loader makes the pool's `torch.device`, and the predictor has to see that.
        with Predictor(lambda _: None):
            engine = loader(named)
    if (target.backend, target.device) == ("sglang", "cpu"):
        from slotsim.backend.sglang import source

        # Told that it cannot pin memory, SGLang makes copies block that would not on a GPU.
        places = (f"utils.{module}:is_pin_memory_available" for module in ("device", "common"))
        source.wrap(*places, around=lambda *_, **__: True, required=False)
    return Engine(functools.partial(Watched, target, engine.build), engine.features)


class Watched:
    def __init__(self, target: Target, build: Factory, scenario: Scenario, *, record: bool) -> None:
        from slotsim.backend.sync import debug_mode, placement, pool_code, predictor

        self._is_sglang = target.backend == "sglang"
        self._blame = pool_code.sglang_site if self._is_sglang else pool_code.built_in_site
        self._predicted = target.device == "cpu"
        self._waits: list[tuple[Site, Station | None, str]] = []
        self._watcher: AbstractContextManager[Any] = debug_mode.DebugMode(self._note)
        blind = self._predicted and scenario.sim.tree_core == "rust"
        if self._predicted:
            unmarked = placement.Place.UNKNOWN if blind else placement.Place.HOST
            self._watcher = predictor.Predictor(self._note, unmarked)
        with self._watcher:
            self._backend = build(scenario, record=record)
        watcher = self._watcher
        if isinstance(watcher, predictor.Predictor) and not watcher.placement.has_seen_device:
            self.close()
            raise SlotsimError(
                "--check sync cannot tell which of this engine's tensors would be on the device, "
                "so it would pass whatever they do. Use --device cuda."
            )
        self._waits.clear()  # Starting up may wait.
        info = self._backend.info
        self.info = replace(info, unchecked=(*info.unchecked, _RUST_BLIND_SPOT)) if blind else info

    def send(self, message: Message) -> None:
        self._backend.send(message)

    def step(self, now_ms: float) -> Step | Turn | Await | Skipped:
        with self._watcher:
            signal = self._backend.step(now_ms)
        if not self._waits or not isinstance(signal, Step):
            return signal
        waits, self._waits = self._waits, []
        syncs = [Sync(site, at or signal.station, self._predicted, why) for site, at, why in waits]
        return replace(signal, syncs=tuple(syncs))

    def census(self) -> Census:
        """Unwatched: it has to wait."""
        return self._backend.census()

    def close(self) -> None:
        self._backend.close()

    def _note(self, why: str) -> None:
        if site := self._blame():
            self._waits.append((site, _sglang_station() if self._is_sglang else None, why))


def _sglang_station() -> Station | None:
    """The innermost. The next step may be another's, such as an eviction that this one calls."""
    from slotsim.backend.sglang.stations.hooks import Running

    visits = Running.stepper.visits if Running.stepper else []
    return visits[-1].station if visits else None
