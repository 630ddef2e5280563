"""Several servers have pools and nodes of the same names, so a timeline adds the server's."""

from msgspec.structs import replace

from slotsim.invariants.holds import Census, Pool
from slotsim.sim.results import Moment
from slotsim.sim.timeline.records import on_server


def qualified(moment: Moment) -> Moment:
    server, census, step = moment.server, moment.census, moment.step
    if server is None:
        return moment
    moves = tuple(replace(move, pool=on_server(server, move.pool)) for move in step.moves)
    if census is not None:
        prefixes = [replace(each, name=on_server(server, each.name)) for each in census.prefixes]
        census = Census([_pool_on(server, pool) for pool in census.pools], prefixes)
    return replace(moment, step=replace(step, moves=moves), census=census)


def _pool_on(server: str, pool: Pool) -> Pool:
    return replace(
        pool,
        name=on_server(server, pool.name),
        entries=[replace(each, name=on_server(server, each.name)) for each in pool.entries],
        locks=[replace(each, node=on_server(server, each.node)) for each in pool.locks],
    )
