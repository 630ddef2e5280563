"""What was seen of a turn: each statement that ran, with its values and where they came from."""

import ast
from array import array
from collections import OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from slotsim.sim.stalls.syntax import Function

UNKNOWN = object()
"""The value of an expression that only running the engine's code again could give."""

_CONTAINERS = (list, tuple, dict, set, frozenset, array, deque, defaultdict, OrderedDict)


@dataclass(slots=True, eq=False)
class Seen:
    """An expression, as it was when its statement ran."""

    node: ast.expr
    value: object = UNKNOWN
    truth: bool | None = None
    parts: "list[Seen]" = field(default_factory=list)
    """The operands or arguments that were worked out."""
    origin: "Ran | None" = None
    """The statement that gave a name, an attribute or a call this value."""

    @property
    def source(self) -> "Seen | None":
        return self.origin.seen if self.origin else None


@dataclass(slots=True, eq=False)
class Ran:
    call: "Call"
    statement: ast.stmt
    seen: Seen | None = None
    outcome: bool | None = None
    """Which way an `if` or a `while` went."""
    request: str | None = None
    """The unfinished request that its function had in hand."""
    decided: dict[int, Any] = field(default_factory=dict)
    """By depth, what was traced from it. Many tests lead back to one statement."""


@dataclass(slots=True, eq=False)
class Call:
    """One call of a function of the engine."""

    code: CodeType
    function: Function
    caller: "Call | None"
    names: dict[str, Seen] = field(default_factory=dict)
    arguments: dict[str, Seen] = field(default_factory=dict)
    """Its parameters as they were on entry."""
    ran: list[Ran] = field(default_factory=list)
    returned: Ran | None = None
    value: object = UNKNOWN
    request: str | None = None
    """The unfinished request that it was last given or has last picked."""


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def is_container(value: object) -> bool:
    """One of Python's own, so that looking into it runs none of the engine's code."""
    return type(value) in _CONTAINERS


def is_same(one: object, other: object) -> bool:
    return one is other or (is_number(one) and is_number(other) and one == other)
