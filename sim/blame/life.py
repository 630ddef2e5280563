"""Replay a failing scenario with recording on, to find each slot's life and the line at fault."""

from collections import deque

from msgspec.structs import replace

from slotsim.backend.protocol import Engine
from slotsim.errors import SlotsimError
from slotsim.invariants.holds import Pool
from slotsim.invariants.owners import Stake, guests, owners, times_in, totals
from slotsim.invariants.step import Move, Site
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.judge import Observer
from slotsim.sim.results import Finding, Handover, Moment, Result, TraceLine, label_of
from slotsim.sim.runner import execute
from slotsim.sim.stalls.explain import with_wait

LIFE_LINES = 8
_CAUSED_BY_A_CALL = ("double-owner", "double-free", "foreign-id")


def examine(
    engine: Engine, scenario: Scenario, *, trace: bool = False, observer: Observer | None = None
) -> Result:
    """Run a scenario, and explain whatever it breaks."""
    lines: list[TraceLine] = []
    observers: list[Observer] = [observer] if observer else []
    if trace:
        observers.append(lambda moment: lines.append(_trace_line(moment)))
    result = replace(execute(scenario, engine, observers=observers), trace=tuple(lines))
    return explained(result, scenario, engine)


def is_placed_by_life(finding: Finding) -> bool:
    """Whether explaining it may change its function, and so its cause."""
    return finding.kind in _CAUSED_BY_A_CALL


def explained(result: Result, scenario: Scenario, engine: Engine) -> Result:
    """With what a stall waits for, and each slot's life. Either costs a replay."""
    result = with_wait(result, scenario, engine)
    lives = {
        finding: _Life(finding.server, finding.pool, finding.ids[0])
        for finding in result.findings
        if finding.pool and finding.ids
    }
    if not lives:
        return result
    again = execute(scenario, engine, record=True, observers=[life.see for life in lives.values()])
    if again.digest != result.digest:
        raise SlotsimError(
            f"the same scenario ran differently twice on {result.info.engine}, so its finding "
            f"cannot be trusted ({result.findings[0].message}). Look for a clock, a random "
            "number or state that outlives an engine."
        )
    findings = (lives[one].explain(one) if one in lives else one for one in result.findings)
    return replace(result, findings=tuple(findings))


class _Life:
    """Follows one slot through a run."""

    def __init__(self, server: str | None, pool: str, slot_id: int) -> None:
        self._server = server
        self._pool = pool
        self._slot_id = slot_id
        self._owners: str | None = None
        self._handovers: deque[Handover] = deque(maxlen=LIFE_LINES)
        self._last_call: Site | None = None
        """The call that touched the slot in the latest step, if one did."""

    def see(self, moment: Moment) -> None:
        pools = moment.census.pools if moment.census else ()
        pool = next((pool for pool in pools if pool.name == self._pool), None)
        if pool is None or moment.server != self._server:
            return
        if self._owners is None:
            self._owners = "free" if 0 <= self._slot_id - pool.first_id < pool.size else "nobody"
        now = self._owners_in(pool)
        moves = [move for move in moment.step.moves if self._touches(move)]
        self._last_call = moves[-1].site if moves else None
        if moves or now != self._owners:
            # Within one step a slot may be drawn and then lost, and both lines matter.
            stops: list[tuple[str, Site | None]] = [
                ("drawn" if move.action == "alloc" else "freed", move.site) for move in moves[-3:]
            ]
            if stops and now != "nobody":
                stops[-1] = (now, self._last_call)
            else:
                stops.append((now, moment.step.site))
            for after, site in stops:
                step, where = moment.step, str(site) if site else None
                self._handovers.append(
                    Handover(
                        *(self._slot_id, moment.number, label_of(step), self._owners, after, where),
                        station=step.station,
                        variant=step.variant,
                        parties=self._parties_in(pool) if after == now else (),
                    )
                )
                self._owners = after

    def explain(self, finding: Finding) -> Finding:
        finding = replace(finding, life=tuple(self._handovers))
        if is_placed_by_life(finding) and self._last_call is not None:
            return replace(finding, site=str(self._last_call), function=self._last_call.function)
        return finding

    def _touches(self, move: Move) -> bool:
        return move.pool == self._pool and self._slot_id in move.ids

    def _owners_in(self, pool: Pool) -> str:
        names = self._names_in(owners(pool)) or ["nobody"]
        is_cached = pool.rule == "refcounted" and any(
            times_in(entry.ids, self._slot_id) for entry in pool.entries
        )
        if is_cached and names == ["free"]:
            names = ["free (cached)"]
        return " + ".join(names + self._names_in(guests(pool)))

    def _parties_in(self, pool: Pool) -> tuple[str, ...]:
        stakes = (*owners(pool), *guests(pool))
        return tuple(one.party for one in stakes if times_in(one.ids, self._slot_id))

    def _names_in(self, stakes: list[Stake]) -> list[str]:
        return [
            one.label for one in stakes for _ in range(min(times_in(one.ids, self._slot_id), 3))
        ]


def _trace_line(moment: Moment) -> TraceLine:
    pools = {pool.name: totals(pool) for pool in moment.census.pools} if moment.census else {}
    step = moment.step
    return TraceLine(
        moment.number,
        moment.time_ms,
        step.station,
        step.requests,
        step.detail,
        pools,
        moment.server,
    )
