"""Put a suspect to the test: change its statement in memory, and run the scenario again."""

import ast
import contextlib
import functools
import io
import logging
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from slotsim.backend.edits import Swap, swapped
from slotsim.backend.protocol import Engine
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.blame import source
from slotsim.sim.blame.facts import brief, facts_of
from slotsim.sim.blame.lines import Lines, Overrun
from slotsim.sim.blame.scope import Scope
from slotsim.sim.blame.trace import Act
from slotsim.sim.judge import Observer
from slotsim.sim.limits import time_limit_s
from slotsim.sim.results import Moment, Result
from slotsim.sim.runner import execute
from slotsim.sim.workers.protocol import Lost
from slotsim.sim.workers.pulse import heartbeat
from slotsim.sim.workers.watchdog import under_watch

MOST_STEPS = 2000
"""In all of a lab's runs, so that a long scenario gets fewer of them."""
RUN_ON_STEPS = 300
"""How far past the failing step one run may go."""
MOST_OVERRUNS = 5
"""How many runs may loop for ever before the lab closes."""


class Experiment(NamedTuple):
    act: Act
    change: Callable[[Any], None]
    """It alters a fresh copy of the act's statement in place."""
    words: str


def experiments_on(act: Act, *, went_both_ways: bool, may_skip: bool) -> Iterator[Experiment]:
    statement, words = act.statement, brief(act.statement)
    if isinstance(statement, ast.If):
        truth = str(not act.entered_body).lower()
        yield Experiment(act, _forcing(not act.entered_body), f"if {words} is taken as {truth}")
        if went_both_ways:
            yield Experiment(act, _negate, f"if {words} is negated")
    elif may_skip and isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        yield Experiment(act, _skip, f"without {words}")
    elif act.number is not None and facts_of(statement).reads:
        yield Experiment(act, _adding(-1), f"if {words} gives one less")
        yield Experiment(act, _adding(1), f"if {words} gives one more")


class Lab:
    """Makes our own runs around one failing run, as long as their budget lasts."""

    def __init__(self, engine: Engine, scenario: Scenario, result: Result, scope: Scope) -> None:
        self.engine, self.scenario, self.result, self.scope = engine, scenario, result, scope
        self.steps = self._overruns = 0

    @property
    def is_spent(self) -> bool:
        return self.steps + self.result.steps > MOST_STEPS or self._overruns >= MOST_OVERRUNS

    def run(
        self,
        scenario: Scenario,
        *,
        lines: Lines | None = None,
        observer: Observer | None = None,
        run_on: int = RUN_ON_STEPS,
    ) -> Result | None:
        """A run that cannot be made shows nothing, and is no error in the user's."""
        last_step, lines = self.steps + self.result.steps + run_on, lines or Lines(self.scope)
        beat = heartbeat(last_step)

        def count(_: Moment) -> None:
            beat()
            self.steps += 1
            if self.steps > last_step:
                raise Overrun

        observers = [count, observer] if observer else [count]
        work = functools.partial(
            execute, scenario, self.engine, observers=observers, advance=lines.advance
        )
        result = None
        with contextlib.suppress(Exception, SystemExit, Overrun), _quiet():
            # The clock is only for a wait, or for a loop in code that is not traced.
            result = under_watch(work, time_limit_s(scenario) / 3)
        self._overruns += MOST_OVERRUNS if isinstance(result, Lost) else lines.has_overrun
        return result if isinstance(result, Result) and not lines.has_overrun else None

    def run_changed(
        self, experiment: Experiment, *, observer: Observer, lines: Lines | None = None
    ) -> Result | None:
        if (swap := _swap_for(experiment)) is None:
            return None
        with swapped([swap]):
            return self.run(self.scenario, lines=lines, observer=observer)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """What a broken engine prints or logs in a run of ours would only mislead."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


def _swap_for(experiment: Experiment) -> Swap | None:
    call, statement = experiment.act.call, experiment.act.statement
    function, definition = source.function_of(call.code, call.namespace), source.parse(call.code)
    if function is None or definition is None:
        return None
    for each in source.walk(definition.body):
        if (each.lineno, each.col_offset) == (statement.lineno, statement.col_offset):
            experiment.change(each)
    try:
        code = source.compiled(definition, call.code)
    except SyntaxError:
        return None
    return (function, code) if code.co_freevars == call.code.co_freevars else None


def _forcing(value: bool) -> Callable[[ast.If], None]:
    def change(guard: ast.If) -> None:
        # The test still runs, since it may be what hands the slot over.
        guard.test = ast.BoolOp(ast.Or() if value else ast.And(), [guard.test, ast.Constant(value)])

    return change


def _negate(guard: ast.If) -> None:
    guard.test = ast.UnaryOp(ast.Not(), guard.test)


def _skip(statement: ast.Expr) -> None:
    statement.value = ast.Constant(None)


def _adding(amount: int) -> Callable[[ast.Assign], None]:
    def change(statement: ast.Assign) -> None:
        statement.value = ast.BinOp(statement.value, ast.Add(), ast.Constant(amount))

    return change
