"""A prefill server and a decode server in one process, each with its own loop and census."""

import functools
from collections.abc import Sequence

from msgspec.structs import replace

from slotsim.backend.operations.order import Actor
from slotsim.backend.protocol import Await, Skipped, Turn
from slotsim.backend.sglang import device
from slotsim.backend.sglang.backend import Build, SGLangBackend
from slotsim.backend.sglang.clock import CLOCK
from slotsim.backend.sglang.features.disaggregation import MODE, context, settings, stand_ins
from slotsim.backend.sglang.features.disaggregation.frontend import SideFrontend
from slotsim.backend.sglang.features.disaggregation.passes import require_passes
from slotsim.backend.sglang.features.disaggregation.router import Router
from slotsim.backend.sglang.features.disaggregation.wire import Wire
from slotsim.backend.sglang.stations.hooks import Running
from slotsim.backend.sglang.stubs import Stub
from slotsim.errors import ScenarioError
from slotsim.invariants.holds import Census, Scope
from slotsim.invariants.step import Step
from slotsim.scenarios import events, sides
from slotsim.scenarios.events import SIDES, Message, Side
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import Config


class Pair:
    def __init__(self, scenario: Scenario, build: Build) -> None:
        settings.refuse_unsupported(scenario)
        own = {side: settings.scenario_of(scenario, side) for side in SIDES}
        configs = {side: _checked(build, scenario, own[side], side) for side in SIDES}
        self.lanes = lanes = build.begin(scenario.sim)
        self._sim = scenario.sim
        self._has_store = [side for side in SIDES if own[side].sim.store]
        self._entered: _Server | None = None
        stand_ins.install()
        require_passes()
        self._router = Router(lanes)
        self.wire = Wire(lanes, self._router)
        self.wire.bootstrap_server = stand_ins.bootstrap_server()
        self.servers: dict[str, _Server] = {}
        for side in SIDES:
            Running.stepper, Stub.calls_refused = None, False
            lanes.actor, lanes.races.spaces = Actor(side, lanes.actor.block), {}
            lanes.races.spaces_of[side] = lanes.races.spaces
            try:
                self.servers[side] = _Server(self, side, own[side], configs[side], build)
            except ScenarioError as error:
                raise settings.placed(error, scenario, side) from error
        SGLangBackend.newest = self
        lanes.on_switch = self.enter
        prefill, decode = (self.servers[side].info for side in SIDES)
        unchecked = tuple(dict.fromkeys((*prefill.unchecked, *decode.unchecked)))
        config = sides.joined(configs["prefill"], configs["decode"])
        self.info = replace(prefill, config=config, unchecked=unchecked)

    def route(self, message: Message) -> Sequence[str]:
        self._router.see(message)
        match message:
            case events.Fail() if message.is_stores:
                return self._has_store[:1]
            case events.Fail():  # To the one that makes such calls.
                return [
                    "prefill" if message.call == "wire" or message.side == "decode" else "decode"
                ]
            case events.Refuse():
                return ["prefill"]
            case events.Retract():
                return ["decode"]
            case events.Sided() if message.side and getattr(message, "lag_ms", None) is None:
                return [message.side]
        return SIDES

    @property
    def longest_timer_ms(self) -> float:
        """A wait that only a timeout would end is a stall, unless a request has lost its peer."""
        if self._router.has_orphans():
            return settings.longest_timeout_ms(self._sim)
        return 2 * settings.hold_ms(self._sim)

    def lingering(self) -> list[str]:
        return list(dict.fromkeys(self._router.live(*SIDES)))

    def server_of(self, request: str) -> Side:
        return self._router.server_of(request)

    def enter(self, side: str | None) -> None:
        """Make SGLang's globals, and ours, those of the server whose code is about to run."""
        CLOCK.now_ms = self.lanes.env.now
        server = self.servers[side or "decode"]
        if server is not self._entered:
            if self._entered is not None:
                self._entered.leave()
            self._entered = server
            server.arrive()

    def close(self) -> None:
        for side, server in self.servers.items():
            self.enter(side)
            server.close()


def _checked(build: Build, whole: Scenario, own: Scenario, side: Side) -> Config:
    try:
        return build.checked(own)
    except ScenarioError as error:
        raise settings.placed(error, whole, side) from error


class _Server(SGLangBackend):
    def __init__(self, pair: Pair, side: Side, own: Scenario, config: Config, build: Build) -> None:
        self._pair, self._side = pair, side
        self._known = pair.lanes.actor.seen
        """What its loop and its connection's threads know to be complete."""
        self._is_at_top = False
        context.unshare()
        frontend = functools.partial(SideFrontend, pair.wire.router, side)
        super().__init__(own.sim, config | {MODE: side}, build, pair.lanes, frontend)
        self._end = pair.wire.ends[side]
        self.leave()

    def leave(self) -> None:
        self._context = context.save()

    def arrive(self) -> None:
        context.restore(self._context)
        Running.stepper, device.Device.newest = self._stepper, self._device
        races = self.lanes.races
        races.spaces = races.spaces_of[self._side]

    def send(self, message: Message) -> None:
        if isinstance(message, events.Routed) and message.side not in (None, self._side):
            self._end.deliver(message.straggler, message.lag_ms or 0)
        else:
            super().send(message)

    def step(self, now_ms: float) -> Step | Turn | Await | Skipped:
        self._pair.enter(self._side)
        self.lanes.actor.seen = self._known
        self._end.arrivals.forget_landed(self._known)
        while self._is_at_top and self._end.delivered:
            super().send(self._end.delivered.pop(0))
        signal = super().step(now_ms)
        self._is_at_top = isinstance(signal, Turn)
        return signal

    def census(self) -> Census:
        self._pair.enter(self._side)
        return super().census()

    def census_of(self, scope: Scope) -> Census | None:
        self._pair.enter(self._side)
        return super().census_of(scope)
