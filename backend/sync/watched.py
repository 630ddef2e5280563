"""An engine whose steps carry the waits of its pool code."""

import functools
from contextlib import AbstractContextManager
from typing import Any, cast

from msgspec.structs import replace

from slotsim.backend.protocol import (
    Await,
    Backend,
    Engine,
    Factory,
    Loader,
    Skipped,
    SyncRules,
    Target,
    Turn,
)
from slotsim.backend.sync.names import DEVICE_NAME
from slotsim.errors import SlotsimError, Unsupported
from slotsim.invariants.holds import Census, Scope
from slotsim.invariants.step import Site, Step, Sync
from slotsim.scenarios.events import Message
from slotsim.scenarios.scenario import Scenario, Station


def load(target: Target, loader: Loader) -> Engine:
    # The loader goes first: it says so if torch is missing, and may set up torch's import.
    named = replace(target, device=DEVICE_NAME) if target.device == "cpu" else target
    engine = loader(named)
    if (target.backend, target.device) == ("torch", "cpu"):
        from slotsim.backend.sync.predictor import Predictor

        # This loader makes the pool's `torch.device`, and the predictor has to see that.
        with Predictor(lambda _: None):
            engine = loader(named)
    if engine.syncs is None:
        raise SlotsimError(f"--backend {target.backend} cannot tell whose a host sync is.")
    return replace(engine, build=functools.partial(Watched, target, engine.build, engine.syncs))


class Watched:
    def __init__(
        self, target: Target, build: Factory, rules: SyncRules, scenario: Scenario, *, record: bool
    ) -> None:
        from slotsim.backend.sync import debug_mode, placement, predictor

        if scenario.sim.disaggregated:
            message = "--check sync runs on one server only. Remove it, or disaggregated."
            raise Unsupported(message, ("sim", "disaggregated"))
        self._rules = rules
        self._predicted = target.device == "cpu"
        self._waits: list[tuple[Site, Station | None, str]] = []
        self._watcher: AbstractContextManager[Any] = debug_mode.DebugMode(self._note)
        blind = rules.blind_spot(scenario) if self._predicted else None
        if self._predicted:
            unmarked = placement.Place.UNKNOWN if blind else placement.Place.HOST
            self._watcher = predictor.Predictor(self._note, unmarked)
        with self._watcher:
            self._backend = cast("Backend", build(scenario, record=record))
        self.lanes = getattr(self._backend, "lanes", None)
        watcher = self._watcher
        if isinstance(watcher, predictor.Predictor) and not watcher.placement.has_seen_device:
            self.close()
            raise SlotsimError(
                "--check sync cannot tell which of this engine's tensors would be on the device, "
                "so it would pass whatever they do. Use --device cuda."
            )
        self._waits.clear()  # Starting up may wait.
        info = self._backend.info
        self.info = replace(info, unchecked=(*info.unchecked, blind)) if blind else info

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

    def census_of(self, scope: Scope) -> Census | None:
        census_of = getattr(self._backend, "census_of", None)
        return census_of(scope) if census_of else None

    def close(self) -> None:
        self._backend.close()

    def _note(self, why: str) -> None:
        self._rules.on_wait()
        if site := self._rules.site():
            self._waits.append((site, self._rules.station(), why))
