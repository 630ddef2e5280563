"""Workers on a Ray cluster. Each Ray process keeps a local worker, so jobs run as they do here."""

import itertools
import logging
import socket
from collections import deque
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import ray

from slotsim.backend.protocol import Features, Target
from slotsim.errors import SlotsimError
from slotsim.sim.workers.kept import kept_workers
from slotsim.sim.workers.protocol import Job, call

RETRIES = 5
"""How often Ray runs a job again whose node or process it has lost."""


class RayWorkers:
    def __init__(self, target: Target, count: int | None, address: str) -> None:
        _connect(address)
        self.target = target
        cpu_count = int(ray.cluster_resources().get("CPU", 0))
        self.count = count or cpu_count
        # Unless the user has set a limit, a second job waits beside each, to hide the network.
        self._most_sent = count or 2 * cpu_count
        gpu_share = 0.25 if target.device == "cuda" else 0
        self._remote = ray.remote(max_retries=RETRIES, num_gpus=gpu_share)(_guarded)
        self._tickets = itertools.count()
        self._queue: deque[tuple[int, Job[Any]]] = deque()
        self._sent: dict[int, Any] = {}
        self._running: list[Any] = []
        try:
            if not cpu_count or (gpu_share and not ray.cluster_resources().get("GPU")):
                raise SlotsimError(
                    f"the Ray cluster at {address} has no {target.device} to run on."
                )
            self.features: Features = _value(self._remote.remote(_features, target))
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
            _, self._running = ray.wait(self._running)
            self._send()
        return _value(self._sent.pop(ticket))

    def cancel(self, ticket: int) -> None:
        self._queue = deque(entry for entry in self._queue if entry[0] != ticket)
        self._sent.pop(ticket, None)

    def close(self) -> None:
        ray.shutdown()

    def _send(self) -> None:
        while self._queue and len(self._running) < self._most_sent:
            ticket, job = self._queue.popleft()
            self._sent[ticket] = self._remote.remote(_perform, self.target, job)
            self._running.append(self._sent[ticket])


def _connect(address: str) -> None:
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


def _guarded(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except SlotsimError as error:
        return error


def _features(target: Target) -> Features:
    return kept_workers(target).features


def _perform(target: Target, job: Job[Any]) -> Any:
    return call(kept_workers(target), job)
