"""Record the statements that the engine runs in a replay, each with the call that it is in."""

import ast
import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from slotsim.invariants.step import Step
from slotsim.sim.blame.facts import gives_back
from slotsim.sim.blame.scope import Scope
from slotsim.sim.blame.source import after, statements_of
from slotsim.sim.loops import Loop, Signal

MOST_ACTS = 300_000
"""Past this many, only the steps that are watched are recorded."""

_RESUMES = inspect.CO_GENERATOR | inspect.CO_COROUTINE


@dataclass(slots=True, eq=False)
class Call:
    code: CodeType
    namespace: Mapping[str, Any]
    statements: Mapping[int, ast.stmt]
    caller: "Act | None"
    acts: "list[Act]" = field(default_factory=list)
    has_returned: bool = False
    has_result: bool = False
    """It returned something other than None."""
    arguments: tuple[object, ...] = ()
    """Kept only for a free or an unlock, to tell one that is repeated."""

    @property
    def name(self) -> str:
        return self.code.co_name

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.code.co_varnames[: self.code.co_argcount + self.code.co_kwonlyargcount]

    @property
    def is_empty(self) -> bool:
        """As a base class's hook is."""
        return len(self.acts) == 1 and isinstance(self.acts[0].statement, ast.Pass)


@dataclass(slots=True, eq=False)
class Act:
    """One run of one statement. For an `if` or a loop, that of its head."""

    call: Call
    statement: ast.stmt
    step: int
    index: int
    """Its place among its call's acts."""
    callees: list[Call] = field(default_factory=list)
    has_ended: bool = False
    entered_body: bool = False
    number: int | None = None
    """The whole number that it assigned, if it did."""

    def stack(self) -> "Iterator[Act]":
        """Itself, and then the statements that led to it."""
        act: Act | None = self
        while act is not None:
            yield act
            act = act.call.caller

    def untaken(self) -> list[ast.stmt]:
        """The statements that a guard's other outcome would have led to."""
        guard = self.statement
        if not isinstance(guard, ast.If):
            return []
        taken, other = (guard.body, guard.orelse)[:: 1 if self.entered_body else -1]
        if taken and isinstance(taken[-1], ast.Return | ast.Continue | ast.Break):
            statements = list(dict.fromkeys(self.call.statements.values()))
            return [*other, *after(guard, statements, outward=False)]
        return other


@contextlib.contextmanager
def tracing(see_call: Callable[[FrameType, str, Any], Any]) -> Iterator[None]:
    """A debugger's or a coverage tool's tracer comes back afterwards."""
    theirs = sys.gettrace()
    sys.settrace(see_call)
    try:
        yield
    finally:
        sys.settrace(theirs)


class Tracer:
    """`advance` goes to the runner.

    `see` is told of each act of the watched steps as it ends, with the value that it returns.
    """

    def __init__(
        self,
        scope: Scope,
        first_step: int,
        watched: frozenset[int],
        see: Callable[[Act, FrameType, Loop, object], None],
    ) -> None:
        self.acts: list[Act] = []
        """In the order in which they ended, so a call's acts come before the one that made it."""
        self.step = 1
        self._scope, self._first_step, self._watched, self._see = scope, first_step, watched, see
        self._calls: dict[FrameType, Call] = {}
        self._statements: dict[int, tuple[CodeType, Mapping[int, ast.stmt]]] = {}
        self._loop: Loop | None = None

    def advance(self, loop: Loop, now_ms: float) -> Signal:
        self._loop = loop
        is_traced = self.step >= self._first_step and len(self.acts) < MOST_ACTS
        is_traced |= self.step in self._watched
        with tracing(self._see_call) if is_traced else contextlib.nullcontext():
            signal = loop.step(now_ms)
        self.step += isinstance(signal, Step)
        return signal

    def finish(self) -> list[Act]:
        """With those that the end of the run has cut short, innermost first."""
        calls, self._calls = self._calls, {}
        cut = [call.acts[-1] for call in reversed(calls.values()) if call.acts]
        return self.acts + [act for act in cut if not act.has_ended]

    def _see_call(self, frame: FrameType, _event: str, _value: object) -> Any:
        code = frame.f_code
        if not self._scope[code.co_filename]:
            return None
        if id(code) not in self._statements:  # A code's own hash is slow.
            self._statements[id(code)] = code, statements_of(code)
        statements = self._statements[id(code)][1]
        if statements and frame not in self._calls:
            call = self._calls[frame] = Call(code, frame.f_globals, statements, self._caller(frame))
            if call.caller:
                call.caller.callees.append(call)
            # A call that a station interrupts ends in the next step.
            if self._watched & {self.step, self.step + 1} and gives_back(code.co_name):
                call.arguments = tuple(frame.f_locals.values())
        return self._see_line if statements else None

    def _caller(self, frame: FrameType | None) -> Act | None:
        while frame is not None and frame not in self._calls:
            frame = frame.f_back
        acts = self._calls[frame].acts if frame else ()
        return acts[-1] if acts else None

    def _see_line(self, frame: FrameType, event: str, value: object) -> Any:
        """CPython keeps a frame's tracer when that returns None."""
        call = self._calls.get(frame)
        if call is None or event == "exception":
            return None
        statement = call.statements.get(frame.f_lineno) if event == "line" else None
        last = call.acts[-1] if call.acts else None
        if event == "line" and (statement is None or (last and last.statement is statement)):
            return None
        if last and not last.has_ended:
            self._end(last, statement, frame, value)
        if statement is not None:
            call.acts.append(Act(call, statement, self.step, len(call.acts)))
        elif not call.code.co_flags & _RESUMES:
            call.has_returned, call.has_result = True, value is not None
            del self._calls[frame]
        return None

    def _end(self, act: Act, following: ast.stmt | None, frame: FrameType, result: object) -> None:
        statement, act.has_ended = act.statement, True
        if isinstance(statement, ast.If):
            act.entered_body = following is not None and (
                statement.body[0].lineno <= following.lineno <= (statement.body[-1].end_lineno or 0)
            )
        elif isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            value = _value_of(target, frame)
            act.number = value if type(value) is int else None
        self.acts.append(act)
        if self.step in self._watched and self._loop is not None:
            self._see(act, frame, self._loop, result)


def _value_of(node: ast.expr, frame: FrameType) -> object:
    """Of a local or a plain field. It runs none of the engine's code."""
    if isinstance(node, ast.Name):
        return frame.f_locals.get(node.id)
    if not isinstance(node, ast.Attribute):
        return None
    owner = _value_of(node.value, frame)
    found = inspect.getattr_static(owner, node.attr, None)
    return getattr(owner, node.attr, None) if inspect.ismemberdescriptor(found) else found
