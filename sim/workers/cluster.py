"""Workers on a Ray cluster. Each Ray process keeps a local worker, so jobs run as they do here."""

import contextlib
import functools
import itertools
import logging
import os
import signal
import socket
import sys
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray
from msgspec import Struct

from slotsim.backend.protocol import Features, Target
from slotsim.backend.registry import record_of
from slotsim.errors import SlotsimError, require_extra
from slotsim.sim.workers.kept import kept_workers
from slotsim.sim.workers.protocol import Job, once

RETRIES = 5
"""How often Ray delivers a job again whose node or process it has lost. The engine runs in a
process below that one, so such a loss is never held against it."""
_LOOK_S = 1.0
_EMPTY_LOOKS = 5
"""A cluster that has had nothing to run on for this many looks is given up."""


class _Surroundings(Struct, frozen=True):
    """What a local worker would inherit from the command."""

    folder: str
    path: tuple[str, ...]
    variables: dict[str, str]

    def enter(self) -> None:
        with contextlib.suppress(OSError):  # A node need not have the folder.
            os.chdir(self.folder)
        sys.path[:0] = [entry for entry in self.path if entry not in sys.path]
        os.environ.update(self.variables)


def _surroundings_of(target: Target) -> _Surroundings:
    """Of the variables, only slotsim's and the engine's go to other machines."""
    prefixes = tuple(f"{name.upper()}_" for name in ("slotsim", record_of(target).package) if name)
    variables = {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
    variables.pop("SLOTSIM_CACHE", None)  # Each node has its own.
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    path = tuple(str(Path(entry).absolute()) for entry in entries)
    return _Surroundings(str(Path.cwd()), path, variables)


class RayWorkers:
    def __init__(self, target: Target, count: int | None, address: str) -> None:
        _connect(address)
        self.target, self._address = target, address
        cpu_count = int(ray.cluster_resources().get("CPU", 0))
        self.count = count or cpu_count
        # Unless the user has set a limit, a second job waits beside each, to hide the network.
        self._most_sent = count or 2 * cpu_count
        gpu_share = 0.25 if target.device == "cuda" else 0
        # By default Ray ends a process after each job that had a GPU, and the import with it.
        remote = ray.remote(max_retries=RETRIES, num_gpus=gpu_share, max_calls=0)(_guarded)
        self._start = functools.partial(remote.remote, _surroundings_of(target))
        self._tickets = itertools.count()
        self._queue: deque[tuple[int, Job[Any]]] = deque()
        self._sent: dict[int, Any] = {}
        self._running: list[Any] = []
        try:
            if not self._can_run():
                raise SlotsimError(
                    f"the Ray cluster at {address} has no {target.device} to run on."
                )
            reference = self._start(_features, target)
            self._wait([reference])
            self.features: Features = _value(reference)
        except BaseException:
            self.close()
            raise

    def submit(self, job: Job[Any], *, urgent: bool = False) -> int:
        ticket = next(self._tickets)
        (self._queue.appendleft if urgent else self._queue.append)((ticket, job))
        self._send()
        return ticket

    def result(self, ticket: int) -> Any:
        while ticket not in self._sent or self._sent[ticket] in self._running:
            self._running = self._wait(self._running)
            self._send()
        return _value(self._sent.pop(ticket))

    def cancel(self, ticket: int) -> None:
        self._queue = deque(entry for entry in self._queue if entry[0] != ticket)
        self._sent.pop(ticket, None)

    def close(self) -> None:
        ray.shutdown()

    def _can_run(self) -> bool:
        resources = ray.cluster_resources()
        return bool(resources.get("CPU") and (self.target.device != "cuda" or resources.get("GPU")))

    def _wait(self, references: list[Any]) -> list[Any]:
        """Until one is done, and give the others. Ray itself would wait for ever for a node."""
        empty_looks = 0
        while empty_looks < _EMPTY_LOOKS:
            done, others = ray.wait(references, timeout=_LOOK_S)
            if done:
                return list(others)
            empty_looks = 0 if self._can_run() else empty_looks + 1
        raise SlotsimError(
            f"the Ray cluster at {self._address} has lost every node that could run a job."
        )

    def _send(self) -> None:
        while self._queue and len(self._running) < self._most_sent:
            ticket, job = self._queue.popleft()
            self._sent[ticket] = self._start(_perform, self.target, job)
            self._running.append(self._sent[ticket])


def _connect(address: str) -> None:
    if address.startswith("ray://"):
        require_extra("ray", "--ray ray://", "grpc")
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        if address != "auto":
            # Ray would retry a wrong address for minutes.
            parts = urlsplit(address if "//" in address else f"//{address}")
            if not (parts.hostname and parts.port):
                raise ValueError("it is not HOST:PORT")
            socket.create_connection((parts.hostname, parts.port), timeout=5).close()
        ray.init(
            address, log_to_driver=False, logging_level=logging.ERROR, ignore_reinit_error=True
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise SlotsimError(
            f"--ray {address}: cannot reach a cluster ({error}). "
            "Give the address that `ray start --head` printed."
        ) from None
    finally:
        # Ray puts in a handler that exits at once, with no report.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)


def _value(reference: Any) -> Any:
    try:
        value = ray.get(reference)
    except ray.exceptions.RayError as error:
        raise SlotsimError(
            f"the Ray cluster could not run a job: {str(error).strip().splitlines()[-1]} "
            "Every node needs this same slotsim, with its extras."
        ) from None
    if isinstance(value, SlotsimError):
        raise value
    return value


def _guarded(surroundings: _Surroundings, function: Callable[..., Any], *arguments: Any) -> Any:
    surroundings.enter()
    try:
        return function(*arguments)
    except SlotsimError as error:
        return error


def _features(target: Target) -> Features:
    return kept_workers(target).features


def _perform(target: Target, job: Job[Any]) -> Any:
    return once(kept_workers(target), job)
