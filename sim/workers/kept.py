"""The workers that single calls use, kept from one call to the next."""

import atexit
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from slotsim.backend.code import code_of
from slotsim.backend.loading import load, needs_own_process
from slotsim.backend.protocol import Engine, Target
from slotsim.errors import SlotsimError, internal_error
from slotsim.sim.workers.inline import InlineWorkers, OneAtATime
from slotsim.sim.workers.local import LocalWorkers
from slotsim.sim.workers.protocol import Job, Lost, Workers, call, once

Value = TypeVar("Value")

KEPT_HOSTS = 3
"""How many imported engines stay ready for the next call. Each can take 500 MB."""

_adopted: dict[Target, Engine] = {}


def adopt(target: Target, engine: Engine) -> None:
    """Use the engine that this process has loaded. A host of its own would lack the mutant."""
    _adopted[target] = engine


def perform(target: Target, work: Callable[[Engine], Value], limit_s: float) -> Value | Lost:
    """Call `work` with the target's engine. For one in another process it must pickle."""
    try:
        return call(workers_for(target), Job(work, limit_s))
    except SlotsimError:
        raise
    except (Exception, SystemExit) as error:  # A backend's sys.exit(0) must not be ours.
        raise internal_error(error) from error


def workers_for(target: Target) -> Workers:
    """This process, unless the engine patches its own or is another version of one that is here."""
    if not needs_own_process(target):
        return InlineWorkers(target, load(target))
    engine = None if target.files else _adopted_engine(target)
    return kept_workers(target) if engine is None else InlineWorkers(target, engine)


def _adopted_engine(target: Target) -> Engine | None:
    for loaded, engine in _adopted.items():
        if loaded.backend == target.backend and code_of(loaded).root == code_of(target).root:
            # A test that names no plugin or check takes those of the command.
            is_loaded = set(target.plugins) <= set(loaded.plugins)
            if (
                is_loaded
                and target.device == loaded.device
                and target.check in (None, loaded.check)
            ):
                return engine
            raise SlotsimError(
                "this test asks for a device, a check or a plugin that the engine under mutation "
                "lacks. Give slotsim mutate the same --device, --check and --plugin."
            )
    return None


def kept_workers(target: Target) -> Workers:
    """A worker for this target that outlives the call, so that the import is paid for once."""
    with _shelf.borrowed(target) as workers:
        return OneAtATime(target, workers.features, functools.partial(_run, target))


def _run(target: Target, job: Job[Value]) -> Value | Lost:
    with _shelf.borrowed(target) as workers:
        return once(workers, job)


@dataclass
class _Kept:
    turn: threading.Lock = field(default_factory=threading.Lock)
    borrowers: int = 0
    workers: LocalWorkers | None = None

    def close(self) -> None:
        if self.workers is not None:
            self.workers.close()
            self.workers = None


class _Shelf:
    """The hosts, the one that was used last at the end. Threads take turns at each."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[Target, _Kept] = {}

    @contextlib.contextmanager
    def borrowed(self, target: Target) -> Iterator[LocalWorkers]:
        with self._lock:
            kept = self._kept[target] = self._kept.pop(target, _Kept())
            kept.borrowers += 1
        try:
            with kept.turn:
                kept.workers = kept.workers or LocalWorkers(target)
                try:
                    yield kept.workers
                except SlotsimError:
                    raise
                except BaseException:  # Such as Ctrl-C, which leaves the job running.
                    kept.close()
                    raise
        finally:
            with self._lock:
                kept.borrowers -= 1
                unused = [key for key, each in self._kept.items() if not each.borrowers]
                started = [key for key in unused if self._kept[key].workers]
                for key in set(unused) - set(started[-KEPT_HOSTS:]):
                    self._kept.pop(key).close()

    def close(self) -> None:
        with self._lock:
            while self._kept:
                self._kept.popitem()[1].close()


_shelf = _Shelf()
atexit.register(_shelf.close)
os.register_at_fork(after_in_child=_shelf.forget)
