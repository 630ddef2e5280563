"""vLLM as a backend: its engine core in a greenlet, run from one station to the next."""

import contextlib
import traceback
from typing import Any

import greenlet
from msgspec.structs import replace

from slotsim.backend.operations import Lanes
from slotsim.backend.protocol import Await, Engine, Info, Skipped, Turn
from slotsim.backend.sites import crash_at, crash_of, frames_of, site_at
from slotsim.backend.vllm import log, source, support
from slotsim.backend.vllm.census.reader import Reader
from slotsim.backend.vllm.census.simple import SimpleHost
from slotsim.backend.vllm.frontend import Frontend
from slotsim.backend.vllm.launch import SKIPPED, launch
from slotsim.backend.vllm.loop import BusyLoop
from slotsim.backend.vllm.moves import MoveRecorder
from slotsim.backend.vllm.settings import DEVICE_POOL, HOST_POOL
from slotsim.backend.vllm.stations import Stations
from slotsim.backend.vllm.translation import complete
from slotsim.backend.vllm.worker.rows import WorkerError
from slotsim.backend.vllm.worker.runner import Runner
from slotsim.errors import SlotsimError
from slotsim.invariants.holds import Census, Scope
from slotsim.invariants.step import Crash, Step
from slotsim.scenarios.events import Message
from slotsim.scenarios.scenario import Scenario

Signal = Step | Turn | Await | Skipped


def engine() -> Engine:
    return Engine(VLLMBackend, support.offer())


def _pause(signal: Signal) -> None:
    loop: Any = greenlet.getcurrent()
    loop.parent.switch(signal)


class VLLMBackend:
    def __init__(self, scenario: Scenario, *, record: bool) -> None:
        config = complete(scenario.sim, scenario.config)
        support.check(scenario, config)
        log.start(replay=record)
        self.info = Info(
            backend="vllm",
            engine=source.NAME,
            version=source.VERSION,
            has_tree=False,
            config=config,
        )
        self.lanes = Lanes(scenario.sim.latency_ms, pause=lambda awaited: _pause(Await(awaited)))
        self.lanes.races.is_engine_file = source.is_engine_file
        self._runner, frontend = Runner(scenario.sim, self.lanes), Frontend(config)
        self._stations = stations = Stations(self._runner, frontend, _pause)
        self._core = core = launch(scenario.sim, config, self._runner, stations)
        try:
            stations.attach(core.scheduler)
            self._reader = Reader(core, self._runner)
            self._loop = BusyLoop(core, self._runner, frontend, stations, self._reader, _pause)
        except AttributeError as error:
            raise source.unknown_layout(error) from error
        if record:
            pools = {DEVICE_POOL: self._reader.block_pool}
            if isinstance(self._reader.host, SimpleHost):
                pools[HOST_POOL] = self._reader.host.block_pool
            stations.moves = MoveRecorder(pools)
        self._greenlet = greenlet.greenlet(self._loop.run)

    def send(self, message: Message) -> None:
        self._loop.inbox.append(message)

    def step(self, now_ms: float) -> Signal:
        self._core.model_executor.has_guessed = False
        try:
            signal: Signal = self._greenlet.switch()
        except SlotsimError:
            raise
        except Exception as error:
            if self._is_of_a_stand_in(error):
                raise source.unknown_layout(error) from error
            crash = _crash_of(error)
            log.crash(error)
            station, requests = self._stations.at
            moves = self._stations.moves.take() if self._stations.moves else ()
            return Step(station, requests, crash=crash, moves=moves)
        return signal

    def _is_of_a_stand_in(self, error: Exception) -> bool:
        """vLLM has asked for something that the replaced part would have had."""
        if isinstance(error, AttributeError) and error.obj is self._core:
            return error.name in SKIPPED
        return bool(self._core.model_executor.has_guessed) and "NoneType" in str(error)

    def census(self) -> Census:
        try:
            return self._reader.census(is_planning=self._stations.is_planning)
        except (AttributeError, KeyError, IndexError, TypeError) as error:
            raise source.unknown_layout(error) from error

    def census_of(self, scope: Scope) -> Census | None:
        """It leaves out only the entries of blocks that have not changed."""
        try:
            return self._reader.census(is_planning=self._stations.is_planning, in_part=True)
        except (AttributeError, KeyError, IndexError, TypeError):
            return None

    def stored(self, pool: str, slot_id: int) -> list[int]:
        """The hashes in one slot. Blame watches them for the last write."""
        link = self._runner.link
        if pool == DEVICE_POOL or link is None:
            return list(self._runner.model.memory[slot_id].cells)
        places = range(slot_id * link.chunk_blocks, (slot_id + 1) * link.chunk_blocks)
        return [cell for place in places for cell in link.host[place].cells]

    def close(self) -> None:
        with contextlib.suppress(Exception):
            self._greenlet.throw()


def _crash_of(error: Exception) -> Crash:
    if isinstance(error, WorkerError):
        frames = frames_of(error.__traceback__)
        sites = [site_at(*each) for each in frames if source.is_engine_file(each[0].co_filename)]
        return crash_at(error, sites)
    try:
        crash = crash_of(error, "vllm")
    except Exception:
        raise source.unknown_layout(error) from error
    if str(error):
        return crash
    # Many of vLLM's assertions have no words of their own.
    statement = traceback.extract_tb(error.__traceback__)[-1].line or ""
    return replace(crash, message=f"{crash.message} at `{statement.removesuffix(' (')}`")
