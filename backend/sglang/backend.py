"""SGLang as a backend: its own event loop, run from one station to the next."""

import contextlib
import contextvars
import io
import sys
from collections.abc import Callable
from typing import NamedTuple

import greenlet
import numpy as np
from msgspec.structs import replace

from slotsim.backend import engine_log
from slotsim.backend.operations import Lanes
from slotsim.backend.protocol import Await, Backend, Deployment, Engine, Info, Skipped, Turn
from slotsim.backend.sglang import features, frames, gaps, log, source, support
from slotsim.backend.sglang.census import extras
from slotsim.backend.sglang.census.pools.base import TreePool
from slotsim.backend.sglang.clock import CLOCK
from slotsim.backend.sglang.device import Device, new_lanes
from slotsim.backend.sglang.excuses import Excuses
from slotsim.backend.sglang.frontend import Frontend
from slotsim.backend.sglang.launch import Server, launch, prepare
from slotsim.backend.sglang.layout import aliases
from slotsim.backend.sglang.layout.current import LAYOUT
from slotsim.backend.sglang.model.forward import IllegalAccess
from slotsim.backend.sglang.stations.hooks import Running
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.backend.sglang.stubs import Stub
from slotsim.errors import SlotsimError, Unsupported
from slotsim.invariants.holds import Census, Scope
from slotsim.invariants.step import Crash, Step
from slotsim.scenarios.events import Message
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import Config, Sim

_RUN_ON_STEPS = 100_000


def engine(device: str, *, has_plugins: bool) -> Engine:
    is_fork, not_found = has_plugins or support.has_own_arguments(), gaps.notes()

    def make(scenario: Scenario, *, record: bool) -> Backend | Deployment:
        build = Build(device, record, is_fork, not_found)
        if scenario.sim.disaggregated:
            from slotsim.backend.sglang.features.disaggregation.pair import Pair

            return Pair(scenario, build)
        config = build.checked(scenario)
        return SGLangBackend(scenario.sim, config, build, build.begin(scenario.sim))

    offer = support.offer(device)
    if gaps.bars_rust_core():
        offer = replace(offer, tree_cores=("python",))
    return Engine(make, offer, renamed=LAYOUT.pairs())


def _explain(error: BaseException) -> Crash:
    """What SGLang raised outside its loop, as in a thread, unless the error is ours."""
    if frames.raised_by_adapter(error):
        raise gaps.unknown_layout(error) from error
    return frames.crash_of(error)


class Build(NamedTuple):
    """What the servers of one run have in common."""

    device: str
    record: bool
    is_fork: bool
    not_found: tuple[str, ...]

    def checked(self, scenario: Scenario) -> Config:
        """One server's whole `[config]`, unless this release cannot run the scenario."""
        config = features.complete(scenario.sim, scenario.config)
        support.check(scenario, config, self.device)
        if scenario.sim.tree_core == "rust" and (lost := gaps.bars_rust_core()):
            raise Unsupported(
                f'slotsim cannot read the Rust tree core without {lost}: use "python". '
                + LAYOUT.remedy(lost),
                ("sim", "tree_core"),
            )
        return config

    def begin(self, sim: Sim) -> Lanes:
        """End the last run, and prepare the process for this one."""
        if SGLangBackend.newest is not None:
            SGLangBackend.newest.close()
        log.start(replay=self.record)
        lanes = new_lanes(sim.latency_ms)
        lanes.explain = _explain
        Device(lanes)  # A feature may make a stream as it prepares.
        try:
            prepare(sim)
        except AttributeError as error:
            raise gaps.unknown_layout(error) from error
        return lanes


class SGLangBackend:
    """One server."""

    newest: "Backend | Deployment | None" = None

    def __init__(
        self,
        sim: Sim,
        config: Config,
        build: Build,
        lanes: Lanes,
        frontend: Callable[[Server, Excuses], Frontend] = Frontend,
    ) -> None:
        device, not_found = build.device, build.not_found
        self.lanes = lanes
        self._device = Device(lanes, is_cpu=device == "cpu")
        try:
            server = launch(sim, config, device)
            aliases.install()
            muted = {station for wider in Running.without.values() for station in wider.mutes}
            stepper = Stepper(
                server,
                Running.kinds,
                sim,
                frontend,
                record=build.record,
                is_fork=build.is_fork,
                muted=muted,
            )
        except AttributeError as error:
            raise gaps.unknown_layout(error) from error
        tree = stepper.reader.tree
        if tree.core != sim.tree_core:
            raise Unsupported(
                f"{source.engine_name()} would not use its Rust tree core here: it needs the "
                'radix cache, and a build for this Python and torch. Use "python".',
                ("sim", "tree_core"),
            )
        self.info = Info(
            backend="sglang",
            engine=source.engine_name(),
            version=source.version(),
            tree_core=tree.core,
            device=device,
            config=config,
            renamed=LAYOUT.pairs(),
            unchecked=(
                *tree.unchecked,
                *not_found,
                *(() if device == "cpu" else ("races, since SGLang's streams are CUDA's own",)),
                *(each for kind in features.kinds() for each in kind.unchecked(config)),
            ),
        )
        self.request_names = stepper.frontend.request_names
        """SGLang's id of each request, with the scenario's name for it."""
        self._stepper: Stepper | None = stepper
        self._idle = False
        self._logs_idle_check = sim.idle_check and engine_log.is_on()
        self._loop = greenlet.greenlet(stepper.scheduler.run_event_loop)
        self._loop.gr_context = contextvars.copy_context()
        SGLangBackend.newest, Running.stepper, Stub.calls_refused = self, stepper, True

    def send(self, message: Message) -> None:
        self._open_stepper().inbox.append(message)

    def step(self, now_ms: float) -> Step | Turn | Await | Skipped:
        stepper = self._open_stepper()
        CLOCK.now_ms = now_ms
        # SGLang prints its whole tree before some of its errors.
        stdout, sys.stdout = sys.stdout, io.StringIO()
        self._device.is_watching = True
        try:
            why = self._loop.switch()
        except BaseException as error:
            why = self._crash_step(stepper, error)
        finally:
            sys.stdout, self._device.is_watching = stdout, False
        if not isinstance(why, Step | Turn | Await | Skipped):
            raise SlotsimError("SGLang's event loop has ended.")
        self._idle = isinstance(why, Step) and why.station == "idle" and not stepper.requests
        return why

    def _crash_step(self, stepper: Stepper, error: BaseException) -> Step:
        panicked = type(error).__name__ == "PanicException"
        if isinstance(error, SlotsimError) or not (panicked or isinstance(error, Exception)):
            raise error
        if frames.raised_by_adapter(error) and not isinstance(error, IllegalAccess):
            raise gaps.unknown_layout(error) from error
        log.crash(error)
        return stepper.crash_step(frames.crash_of(error))

    def census(self) -> Census:
        stepper = self._open_stepper()
        try:
            return stepper.census(idle=self._idle)
        except (AttributeError, KeyError, IndexError, TypeError) as error:
            raise gaps.unknown_layout(error) from error

    def census_of(self, scope: Scope) -> Census | None:
        """A plugin's locks and pools are read only in full, and so is a layout that is amiss."""
        if extras.LOCKS or extras.POOLS or self._open_stepper().needs_whole:
            return None
        try:
            return self._open_stepper().census_of(scope, idle=self._idle)
        except (AttributeError, KeyError, IndexError, TypeError):
            return None

    def stored(self, pool: str, slot_id: int) -> list[int]:
        """The hashes in one slot. Blame watches them for the last write."""
        found = self._open_stepper().reader.pools[pool]
        ids = np.arange(slot_id * found.unit, (slot_id + 1) * found.unit)
        return found.hashes(ids).tolist() if isinstance(found, TreePool) else []

    def close(self) -> None:
        if self._stepper is None:
            return
        self._device.is_over = True
        if self._logs_idle_check:
            self._run_on_to_idle()
        self._stepper = SGLangBackend.newest = Running.stepper = None
        Stub.calls_refused = False
        # Unwinding leaves the loop's `with` blocks, which restore what they set for the process.
        with contextlib.suppress(Exception):
            self._loop.throw()

    def _run_on_to_idle(self) -> None:
        """A server does not stop at our finding. Its log goes on to what its own check says."""
        with contextlib.suppress(SlotsimError):
            for _ in range(_RUN_ON_STEPS):
                why = self.step(CLOCK.now_ms + 1)
                if isinstance(why, Step) and (why.crash or why.station == "idle"):
                    return

    def _open_stepper(self) -> Stepper:
        if self._stepper is None:
            raise SlotsimError("This SGLang engine is closed: a process runs one at a time.")
        return self._stepper
