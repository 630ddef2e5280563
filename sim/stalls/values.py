"""Work out the values in a statement that has just run, and run none of the engine's code for it.

What a call or a property gave was noted as it returned. The rest is read from the frame and from
objects' own storage, and only plain numbers and containers are ever computed with.
"""

import ast
import contextlib
import enum
import inspect
import operator
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from types import BuiltinFunctionType, FrameType, FunctionType, MemberDescriptorType
from typing import Any, NamedTuple

from slotsim.sim.stalls.syntax import Position
from slotsim.sim.stalls.trail import UNKNOWN, Call, Ran, Seen, is_container

_SCALARS = (int, float, bool, str, type(None))
_ARITHMETIC = (min, max, abs, int, float, bool, round)
_OPERATORS: Mapping[type, Callable[..., object]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Mod: operator.mod,
    ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.USub: operator.neg,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Is: operator.is_, ast.IsNot: operator.is_not,
}  # fmt: skip


class Answer(NamedTuple):
    """What came back to a frame from some Python code that it called."""

    position: Position
    value: object
    calls: Sequence[Call]
    """The engine's outermost calls in that code, which may be a wrapper of ours."""


_FIELDS = (MemberDescriptorType, type(Answer.value))
"""What reads a slot, or a named tuple's field."""


class Reader:
    def __init__(
        self,
        frame: FrameType,
        call: Call,
        answers: Sequence[Answer],
        writes: Mapping[tuple[int, str], Ran],
    ) -> None:
        self._frame, self._call, self._answers, self._writes = frame, call, answers, writes

    def read(self, node: ast.expr) -> Seen:
        seen = self._read(node)
        if seen.truth is None:
            seen.truth = truth_of(seen.value)
        return seen

    def _read(self, node: ast.expr) -> Seen:
        match node:
            case ast.Constant():
                return Seen(node, node.value)
            case ast.Name():
                return self._name(node)
            case ast.Attribute():
                return self._attribute(node)
            case ast.Call():
                return self._called(node)
            case ast.YieldFrom() if answers := self._answers_at(node):
                return _answered(node, answers[-1], [])
            case ast.NamedExpr():
                return self.read(node.value)
            case ast.BoolOp():
                return self._either(node)
            case ast.IfExp():
                test = self.read(node.test)
                if test.truth is None:
                    return Seen(node, parts=[test])
                chosen = self.read(node.body if test.truth else node.orelse)
                return Seen(node, chosen.value, chosen.truth, [test, chosen])
            case ast.UnaryOp(op=ast.Not()):
                part = self.read(node.operand)
                return Seen(node, UNKNOWN if part.truth is None else not part.truth, None, [part])
            case ast.UnaryOp():
                return self._operation(node, [node.op], [node.operand])
            case ast.BinOp():
                return self._operation(node, [node.op], [node.left, node.right])
            case ast.Compare():
                return self._operation(node, node.ops, [node.left, *node.comparators])
            case ast.Subscript():
                return self._item(node)
            case ast.Tuple():
                return Seen(node, parts=[self.read(each) for each in node.elts])
        return Seen(node)

    def _name(self, node: ast.Name) -> Seen:
        if bound := self._call.names.get(node.id):
            return Seen(node, bound.value, origin=bound.origin)
        scopes = (self._frame.f_locals, self._frame.f_globals, self._frame.f_builtins)
        return Seen(node, next((each[node.id] for each in scopes if node.id in each), UNKNOWN))

    def _attribute(self, node: ast.Attribute) -> Seen:
        if answers := self._answers_at(node):
            return _answered(node, answers[0], [])
        owner = self.read(node.value).value
        return Seen(node, stored(owner, node.attr), origin=self._writes.get((id(owner), node.attr)))

    def _item(self, node: ast.Subscript) -> Seen:
        if answers := self._answers_at(node):
            return _answered(node, answers[0], [])
        whole, key = self.read(node.value).value, self.read(node.slice).value
        is_plain = type(whole) in (list, tuple, dict, deque) and _is_plain(key)
        return Seen(node, _attempt(operator.getitem, whole, key) if is_plain else UNKNOWN)

    def _called(self, node: ast.Call) -> Seen:
        function, answers = self.read(node.func).value, self._answers_at(node)
        parts = [self.read(each) for each in (*node.args, *(each.value for each in node.keywords))]
        values = [part.value for part in parts]
        if function is len and values and is_container(values[0]):
            return Seen(node, _attempt(len, *values), None, parts)
        if function is isinstance and all(each is not UNKNOWN for each in values):
            return Seen(node, _attempt(_is_a, *values), None, parts)
        if any(function is each for each in _ARITHMETIC) and not node.keywords:
            is_plain = all(map(_is_plain, values))
            return Seen(node, _attempt(function, *values) if is_plain else UNKNOWN, None, parts)
        if (function is all or function is any) and answers:
            last = _answered(node, answers[-1], parts)  # It stops at the element that decides.
            return Seen(
                node, last.value if type(last.value) is bool else UNKNOWN, None, parts, last.origin
            )
        is_compiled = issubclass(type(function), type | BuiltinFunctionType) and function is not len
        if is_compiled or not answers:
            return Seen(node, parts=parts)
        return _answered(node, answers[0], parts)

    def _either(self, node: ast.BoolOp) -> Seen:
        parts, goes_on = [], isinstance(node.op, ast.And)
        for each in node.values:
            parts.append(self.read(each))
            if parts[-1].truth is (not goes_on):
                break
        if all(part.truth is not None for part in parts):
            return Seen(node, parts[-1].value, parts[-1].truth, parts)
        return Seen(node, UNKNOWN, None if parts[-1].truth is goes_on else parts[-1].truth, parts)

    def _operation(self, node: ast.expr, signs: Sequence[ast.AST], of: Sequence[ast.expr]) -> Seen:
        parts = [self.read(each) for each in of]
        values, value = [part.value for part in parts], UNKNOWN
        for index, sign in enumerate(signs):
            operands = values[index : index + 2]
            is_identity = isinstance(sign, ast.Is | ast.IsNot)
            fits = (each is not UNKNOWN if is_identity else _is_plain(each) for each in operands)
            value = _attempt(_OPERATORS.get(type(sign)), *operands) if all(fits) else UNKNOWN
            if value is not True:
                break
        return Seen(node, value, None, parts)

    def _answers_at(self, node: ast.expr) -> list[Answer]:
        """Python moves the start of a method's call to its name, if that is on a later line."""
        named = node.func if isinstance(node, ast.Call) else node
        moved = named.end_lineno if isinstance(named, ast.Attribute) else None
        return [
            answer
            for answer in self._answers
            if answer.position[1::2] == (node.end_lineno, node.end_col_offset)
            and (
                answer.position[::2] == (node.lineno, node.col_offset)
                or answer.position[0] == moved != node.lineno
            )
        ]


def stored(owner: object, name: str) -> object:
    """An attribute, unless some code would have to run to give it."""
    found: Any = UNKNOWN if owner is UNKNOWN else inspect.getattr_static(owner, name, UNKNOWN)
    if type(found) in _FIELDS and not issubclass(type(owner), type):
        return _attempt(found.__get__, owner)
    is_computed = hasattr(type(found), "__get__") and type(found) is not FunctionType
    return UNKNOWN if is_computed else found


def truth_of(value: object) -> bool | None:
    if type(value) in _SCALARS or is_container(value):
        return bool(value)
    is_computed = any({"__bool__", "__len__"} & vars(each).keys() for each in type(value).__mro__)
    return None if is_computed or value is UNKNOWN else True


def _answered(node: ast.expr, answer: Answer, parts: list[Seen]) -> Seen:
    call = next((each for each in reversed(answer.calls) if each.value is answer.value), None)
    return Seen(node, answer.value, None, parts, call.returned if call else None)


def _is_plain(value: object) -> bool:
    return type(value) in _SCALARS or issubclass(type(value), enum.Enum)


def _is_a(value: object, kind: type) -> bool:
    return type.__subclasscheck__(kind, type(value))


def _attempt(function: Any, *values: object) -> object:
    with contextlib.suppress(TypeError, ValueError, ArithmeticError, LookupError, AttributeError):
        return function(*values)
    return UNKNOWN
