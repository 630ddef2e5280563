"""Start the workers that a command asked for."""

import contextlib
import sys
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
    if ray is None:
        with LocalWorkers(target, count or 1) as local:
            yield local
        return
    require_extra("ray", "--ray", "ray")
    from slotsim.sim.workers.cluster import RayWorkers

    # Ray tells of a lost worker on standard output, which is for --json.
    with (
        contextlib.redirect_stdout(sys.stderr),
        contextlib.closing(RayWorkers(target, count, ray)) as cluster,
    ):
        yield cluster
