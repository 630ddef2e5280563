"""Start the workers that a command asked for."""

import contextlib
import sys
from collections.abc import Iterator

from slotsim.backend.protocol import Target
from slotsim.errors import SlotsimError, require_extra
from slotsim.sim.gate.base import Sides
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


@contextlib.contextmanager
def start_sides(
    sides: Sides, count: int | None, *, ray: str | None = None
) -> Iterator[tuple[Workers, Workers]]:
    """Workers for the change and for its base. On this machine the two import at once."""
    with contextlib.ExitStack() as stack:
        local = None if ray else LocalWorkers(sides.base, count or 1, wait=False)
        stack.enter_context(local or contextlib.nullcontext())
        change = stack.enter_context(start_workers(sides.change, count, ray=ray))
        try:
            if local is not None:
                local.wait()
            base = local or stack.enter_context(start_workers(sides.base, count, ray=ray))
        except SlotsimError as error:
            raise SlotsimError(f"on the base, {sides.comparison.base.name}: {error}") from None
        yield change, base
