"""An observer that keeps only what changed in each step."""

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

from slotsim.invariants.holds import Census, holder_name
from slotsim.invariants.step import Step
from slotsim.scenarios.events import Submit
from slotsim.scenarios.options import OPTIONS, options_of
from slotsim.scenarios.prompts import prompt_length
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.writer import toml_value
from slotsim.sim.results import Moment, label_of
from slotsim.sim.timeline.bars import BarLog
from slotsim.sim.timeline.holders import FREE
from slotsim.sim.timeline.records import (
    Call,
    Loan,
    Node,
    NodeLock,
    RequestLine,
    Span,
    StepLine,
    Timeline,
)
from slotsim.sim.timeline.servers import qualified
from slotsim.sim.timeline.slots import SlotLog, place_of
from slotsim.sim.timeline.tables import Numbering, Table

MOST_STEPS = 100_000
MOST_ROWS = 8_000_000
"""Past either, the older half is dropped: a finding is at the end, and a browser has limits."""

_ROWS_PER_BAR = 40
"""A bar is a record of its own, and takes as much memory as so many packed rows."""

_TOKEN_RUNS_SHOWN = 4

Key = TypeVar("Key", bound=Hashable)


class Recorder:
    """`step_count` is the length of the run, which is known since this is its second time."""

    def __init__(self, scenario: Scenario, step_count: int) -> None:
        self.bars = BarLog()
        self._step_count = step_count
        self._first_step = 1
        self._steps: list[StepLine] = []
        self._servers: dict[str, None] = {}
        self._holders = Numbering([FREE])
        self._calls: Numbering[Call] = Numbering()
        self._pools: dict[str, SlotLog] = {}
        self._requests = _Requests(scenario)
        self._nodes: _Spans[tuple[str, str | None, int]] = _Spans()
        self._locks: _Spans[NodeLock] = _Spans()
        self._loans: _Spans[Loan] = _Spans()

    def __call__(self, moment: Moment) -> None:
        moment = qualified(moment)
        step, server = moment.step, moment.server
        site = place_of(step.site)
        label = f"{label_of(step)}, on {server}" if server else label_of(step)
        self._steps.append(
            StepLine(moment.time_ms, step.station, label, site, step.injected, step.reached)
        )
        self._servers |= {server: None} if server else {}
        self._requests.see(moment.number, step)
        self.bars.see_step(moment)
        if moment.census is not None:
            self._see_pools(moment.number, server, moment.census)
            self._see_tree(moment.number, server, moment.census)
        # The other servers, and a dead one, stay as they last were.
        for spans in (self._nodes, self._locks, self._loans):
            spans.carry_on(moment.number)
        for pool in self._pools.values():
            pool.see_moves(moment.number, step.moves)
        row_count = len(self._requests.progress) + sum(map(len, self._pools.values()))
        row_count += _ROWS_PER_BAR * len(self.bars.bars)
        if len(self._steps) > MOST_STEPS or row_count > MOST_ROWS:
            self._begin_at(self._first_step + len(self._steps) // 2)

    def timeline(self) -> Timeline:
        return Timeline(
            first_step=self._first_step,
            servers=sorted(self._servers, key=lambda name: name != "prefill"),
            steps=self._steps,
            holders=self._holders.items(),
            calls=self._calls.items(),
            pools=[pool.history() for pool in self._pools.values()],
            requests=self._requests.lines,
            progress=self._requests.progress.packed(),
            nodes=self._nodes.spans,
            locks=self._locks.spans,
            loans=self._loans.spans,
            tracks=self.bars.tracks.items(),
            bars=self.bars.bars,
        )

    def _see_pools(self, number: int, server: str | None, census: Census) -> None:
        borrowed: Counter[tuple[str, str]] = Counter()
        for pool in census.pools:
            if pool.name not in self._pools:
                self._pools[pool.name] = SlotLog(pool, self._holders, self._calls)
            # A run stops at the first step that breaks something.
            self._pools[pool.name].see(number, pool, sound=number < self._step_count)
            for hold in pool.holds:
                if hold.mode == "shared" and pool.rule == "one-owner":
                    borrowed[pool.name, holder_name(hold.party, hold.name)] += len(hold.ids)
        loans = (Loan(pool, label, count) for (pool, label), count in borrowed.items() if count)
        self._loans.see(number, server, loans, lambda loan: loan)

    def _see_tree(self, number: int, server: str | None, census: Census) -> None:
        prefixes = census.prefixes
        tokens = {
            (one.name, prefixes[one.parent].name if one.parent >= 0 else None, len(one.tokens)): (
                one.tokens
            )
            for one in prefixes
        }
        self._nodes.see(number, server, tokens, lambda key: Node(*key, _first_tokens(tokens[key])))
        locks = (
            NodeLock(pool.name, lock.node, lock.count)
            for pool in census.pools
            for lock in pool.locks
        )
        self._locks.see(number, server, locks, lambda lock: lock)

    def _begin_at(self, step: int) -> None:
        del self._steps[: step - self._first_step]
        self._first_step = step
        self._requests.progress.cut(step)
        self.bars.begin_at(step)
        for pool in self._pools.values():
            pool.begin_at(step)
        for each in (self._nodes, self._locks, self._loans):
            each.spans = [span for span in each.spans if span.last >= step]


class _Requests:
    def __init__(self, scenario: Scenario) -> None:
        self.lines = [
            RequestLine(each.id, prompt_length(each.prompt), each.generate, _options_text(event))
            for event in scenario.events
            if isinstance(event, Submit)
            for each in ((event.warm_up, *event.samples) if event.n > 1 else (event,))
        ]
        self.progress = Table(4)
        self._indices = {line.name: index for index, line in enumerate(self.lines)}
        self._sent_tokens: Counter[str] = Counter()

    def see(self, number: int, step: Step) -> None:
        named = dict.fromkeys(step.requests, 1)
        for output in step.outputs:
            named.setdefault(output.request, 0)
            self._sent_tokens[output.request] += len(output.tokens)
            if output.end:
                line = self.lines[self._indices[output.request]]
                line.end, line.end_step = output.end, number
        self.progress.add(
            [
                (number, self._indices[request], self._sent_tokens[request], is_named)
                for request, is_named in named.items()
                if request in self._indices
            ]
        )


class _Spans(Generic[Key]):
    """Turns what is so after each step into one record for each stretch of steps."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._open: dict[str | None, dict[Key, Span]] = {}
        """By server."""

    def see(
        self,
        number: int,
        server: str | None,
        keys: Iterable[Key],
        describe: Callable[[Key], Node | NodeLock | Loan],
    ) -> None:
        before, self._open[server] = self._open.get(server, {}), {}
        for key in keys:
            if (span := before.get(key)) is None:
                span = Span(describe(key), number, number)
                self.spans.append(span)
            self._open[server][key] = span

    def carry_on(self, number: int) -> None:
        for spans in self._open.values():
            for span in spans.values():
                span.last = number


def _options_text(submit: Submit) -> str:
    keys = [OPTIONS[name].key for name in options_of(submit)]
    return ", ".join(f"{key} = {toml_value(getattr(submit, key))}" for key in keys)


def _first_tokens(tokens: Sequence[int]) -> str:
    words = []
    for token, run in itertools.islice(itertools.groupby(tokens), _TOKEN_RUNS_SHOWN + 1):
        length = len(list(run))
        words.append(f"{token}*{length}" if length > 1 else str(token))
    if len(words) > _TOKEN_RUNS_SHOWN:
        words[-1] = "..."
    return " ".join(words)
