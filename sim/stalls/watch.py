"""Trace the engine's own code, and keep a trail of what each statement did."""

import ast
import contextlib
import dis
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from slotsim.sim.stalls.syntax import expression_of, function_of, targets_of
from slotsim.sim.stalls.trail import UNKNOWN, Call, Ran, Seen, is_number, is_same
from slotsim.sim.stalls.values import Answer, Reader, stored

MOST_STATEMENTS = 200_000

_RETURNS = {dis.opmap.get(name) for name in ("RETURN_VALUE", "RETURN_CONST")}


@dataclass(slots=True)
class _Open:
    """A frame of the engine's that has not returned."""

    call: Call
    statement: ast.stmt | None = None
    answers: list[Answer] = field(default_factory=list)
    """What has come back to that statement so far."""
    callees: list[Call] = field(default_factory=list)
    """Those since the last answer."""


class Watch:
    def __init__(self, request_of: Callable[[object], str | None]) -> None:
        self.ran: list[Ran] = []
        """In the order in which they ended."""
        self._request_of = request_of
        self._open: dict[FrameType, _Open] = {}
        self._writes: dict[tuple[int, str], Ran] = {}
        self._written: list[object] = []  # Kept, so that their ids are not used again.

    @contextlib.contextmanager
    def on(self) -> Iterator[None]:
        other = sys.gettrace()
        sys.settrace(self._see_call if len(self.ran) < MOST_STATEMENTS else None)
        try:
            yield
        finally:
            sys.settrace(other)

    def close(self) -> None:
        """A loop's frames live on, and would call back here under any later tracer."""
        for frame in self._open:
            frame.f_trace = None
        self._open.clear()

    def _see_call(self, frame: FrameType, event: str, _: object) -> Any:
        outer = frame.f_back
        if function_of(frame.f_code) is None:
            if outer is None or function_of(outer.f_code) is None:
                return None
            frame.f_trace_lines = False
            return self._see_other
        while outer is not None and function_of(outer.f_code) is None:
            outer = outer.f_back
        caller = self._opened(outer, None) if outer else None
        call = self._opened(frame, caller.call if caller else None).call
        if caller is not None:
            caller.callees.append(call)
        return self._see

    def _opened(self, frame: FrameType, caller: Call | None) -> _Open:
        function = function_of(frame.f_code)
        if frame not in self._open and function is not None:
            call = Call(frame.f_code, function, caller)
            self._open[frame] = _Open(call, function.statement_at(max(frame.f_lasti, 0)))
            if not function.is_expression:
                call.arguments = {name: self._bind(call, name, frame) for name in frame.f_locals}
                _share_closure(call)
            frame.f_trace = self._see
        return self._open[frame]

    def _see_other(self, frame: FrameType, event: str, value: object) -> Any:
        if event == "return":
            self._answer(frame, _keepable(value))
        return self._see_other

    def _see(self, frame: FrameType, event: str, value: object) -> Any:
        if (at := self._open.get(frame)) is None:
            return None
        call, function, value = at.call, at.call.function, _keepable(value)
        if event == "line" and not function.is_expression:
            self._move(frame, at, function.statement_at(frame.f_lasti))
        elif event == "return" and function.is_expression:
            if value is not None:  # A generator also returns when it ends or is closed.
                at.statement, call.value = function.body[0], value
                self._move(frame, at, None)
                self._answer(frame, value)
        elif event == "return":
            if frame.f_code.co_code[frame.f_lasti] in _RETURNS:  # Else it yields, or has raised.
                if isinstance(last := function.statement_at(frame.f_lasti), ast.Return):
                    self._move(frame, at, last)  # It may share a line with its `if`.
                self._move(frame, at, None)
                call.value = value
                del self._open[frame]
            self._answer(frame, value)
        return self._see

    def _answer(self, frame: FrameType, value: object) -> None:
        if frame.f_back is not None and function_of(frame.f_back.f_code) is not None:
            at = self._opened(frame.f_back, None)
            position = at.call.function.positions[frame.f_back.f_lasti // 2]
            at.answers.append(Answer(position, value, at.callees))
            at.callees = []

    def _move(self, frame: FrameType, at: _Open, to: ast.stmt | None) -> None:
        statement, call = at.statement, at.call
        if to is statement:
            return
        if statement is not None:
            reader, ran = Reader(frame, call, at.answers, self._writes), Ran(call, statement)
            if expression := expression_of(statement):
                ran.seen = reader.read(expression)
                _pass_arguments(ran, ran.seen)
            if isinstance(statement, ast.If | ast.While):
                inside = {to, *call.function.around(to)} if to else set()
                ran.outcome = not inside.isdisjoint(statement.body)
                if statement.body[0].lineno == statement.lineno and ran.seen:
                    ran.outcome = ran.outcome or ran.seen.truth
            elif isinstance(statement, ast.Return):
                call.returned = ran
            for target in targets_of(statement):
                self._assign(target, ran, frame, reader)
            ran.request = call.request
            call.ran.append(ran)
            self.ran.append(ran)
        at.statement, at.answers = to, []

    def _assign(
        self, target: ast.Name | ast.Attribute, ran: Ran, frame: FrameType, reader: Reader
    ) -> None:
        if isinstance(target, ast.Name):
            bound = self._bind(ran.call, target.id, frame)
            bound.origin = _unpacked(ran, target) or ran
            if ran.seen and getattr(ran.statement, "targets", None) == [target]:
                ran.seen.value = bound.value  # Compiled code, such as torch's, leaves no answer.
        elif (owner := reader.read(target.value).value) is not UNKNOWN:
            if isinstance(ran.statement, ast.AugAssign):  # Its old value is gone by now.
                ran.seen = Seen(target, stored(owner, target.attr))
            self._writes[id(owner), target.attr] = ran
            self._written.append(owner)

    def _bind(self, call: Call, name: str, frame: FrameType) -> Seen:
        value = _keepable(frame.f_locals.get(name, UNKNOWN))
        call.request = self._request_of(value) or call.request
        call.names[name] = Seen(ast.Name(name), value, origin=Ran(call, call.function.body[0]))
        return call.names[name]


def _keepable(value: object) -> object:
    """While a view of an array lives, the engine cannot resize that array."""
    return UNKNOWN if isinstance(value, memoryview) else value


def _unpacked(ran: Ran, target: ast.Name) -> Ran | None:
    """For a number of `a, b = f()`: the statement that made the pair, with only its own part."""
    names = ran.statement.targets[0] if isinstance(ran.statement, ast.Assign) else None
    if not isinstance(names, ast.Tuple) or target not in names.elts:
        return None
    made: Ran | None = ran
    while made and made.seen and not isinstance(made.seen.node, ast.Tuple):
        made = made.seen.origin
    if not (made and made.seen and len(made.seen.parts) == len(names.elts)):
        return None
    part = made.seen.parts[names.elts.index(target)]
    return Ran(made.call, made.statement, part) if is_number(part.value) else None


def _share_closure(call: Call) -> None:
    """An inner function's free names are those of a call further out."""
    for name in call.code.co_freevars:
        outer = call.caller
        while outer is not None and name not in outer.code.co_cellvars:
            outer = outer.caller
        theirs, ours = outer and outer.names.get(name), call.names.get(name)
        if theirs and ours and theirs.value is ours.value:
            call.names[name] = theirs


def _pass_arguments(ran: Ran, seen: Seen) -> None:
    """A call's arguments are read after it has returned, so its parameters learn of them late."""
    for part in seen.parts:
        _pass_arguments(ran, part)
    if not isinstance(seen.node, ast.Call) or seen.origin is None:
        return
    callee = seen.origin.call
    positional = list(callee.code.co_varnames[: callee.code.co_argcount])
    positional = positional[positional[:1] in (["self"], ["cls"]) :][: len(seen.node.args)]
    names = [*positional, *[None] * (len(seen.node.args) - len(positional))]
    for name, part in zip([*names, *(k.arg for k in seen.node.keywords)], seen.parts, strict=True):
        parameter = callee.arguments.get(name or "")
        if parameter and parameter.origin and is_same(part.value, parameter.value):
            parameter.origin.call, parameter.origin.statement = ran.call, ran.statement
            parameter.origin.seen = part
