"""Start the workers that a command asked for."""

import contextlib
from collections.abc import Iterator

from slotsim.backend.protocol import Target
from slotsim.errors import require_extra
from slotsim.sim.workers.local import LocalWorkers
from slotsim.sim.workers.protocol import Workers


@contextlib.contextmanager
def start_workers(
    target: Target, count: int | None, *, ray: str | None = None
) -> Iterator[Workers]:
    """`count` local processes (default 1), or that many on a Ray cluster (default all its CPUs)."""
    workers: Workers
    if ray is None:
        workers = LocalWorkers(target, count or 1)
    else:
        require_extra("ray", "--ray", "ray")
        from slotsim.sim.workers.cluster import RayWorkers

        workers = RayWorkers(target, count, ray)
    try:
        yield workers
    finally:
        workers.close()
