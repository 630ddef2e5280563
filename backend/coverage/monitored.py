"""Take coverage through `sys.monitoring`, which Python has from 3.12. Nothing is compiled.

Only the first instruction of a point and the jumps of an `if` keep their events, so the points
that are hit in a step are the same as with probes.
"""

import ast
import atexit
import dis
import sys
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any

from slotsim.backend.coverage.points import Point

_TOOLS = (3, 4)
"""The ids that Python sets aside for no debugger, coverage tool, profiler or optimizer."""
_GLUE = ("NOP", "NOT_TAKEN", "POP_TOP", "EXTENDED_ARG")
_JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")


class Monitor:
    """A function is looked at when it first runs. Events stay on for the life of the process."""

    def __init__(
        self, hits: dict[int, None], points_in: Callable[[CodeType], Mapping[int, Point]]
    ) -> None:
        """`points_in` gives those of a code's file, or none for code that is not covered."""
        self._monitoring = monitoring = vars(sys)["monitoring"]
        self._hits, self._points_in = hits, points_in
        self._tables: dict[int, tuple[CodeType, dict[int, int], dict[int, dict[int, int]]]] = {}
        """By the id of a code, whose own hash is slow: the points at its offsets and its jumps."""
        self._tool = next(tool for tool in _TOOLS if monitoring.get_tool(tool) is None)
        monitoring.use_tool_id(self._tool, "slotsim")
        events = monitoring.events
        monitoring.register_callback(self._tool, events.PY_START, self._see_start)
        monitoring.register_callback(self._tool, events.INSTRUCTION, self._see_instruction)
        monitoring.register_callback(self._tool, events.BRANCH, self._see_branch)
        monitoring.set_events(self._tool, events.PY_START)
        atexit.register(monitoring.set_events, self._tool, 0)  # Our modules are then taken apart.

    def look_again(self, beat: Callable[[], object]) -> None:
        """At the functions that were passed over, since more code is now covered."""
        self._monitoring.restart_events()

    def switch_on(self) -> None:
        """The events are never off, since the code that they watch is as it was imported."""

    switch_off = switch_on

    def _see_start(self, code: CodeType, _offset: int) -> Any:
        if id(code) not in self._tables and (points := self._points_in(code)):
            name = code.co_qualname.replace(".<locals>", "")
            if own := {number: each for number, each in points.items() if each.function == name}:
                instructions = list(dis.get_instructions(code))
                self._tables[id(code)] = code, _starts(instructions, own), _skips(instructions, own)
                events = self._monitoring.events
                self._monitoring.set_local_events(
                    self._tool, code, events.INSTRUCTION | events.BRANCH
                )
        return self._monitoring.DISABLE

    def _see_instruction(self, code: CodeType, offset: int) -> Any:
        if (number := self._tables[id(code)][1].get(offset)) is None:
            return self._monitoring.DISABLE
        self._hits[number] = None
        return None

    def _see_branch(self, code: CodeType, offset: int, destination: int) -> Any:
        if (numbers := self._tables[id(code)][2].get(offset)) is None:
            return self._monitoring.DISABLE
        if destination in numbers:
            self._hits[numbers[destination]] = None
        return None


def _starts(instructions: Sequence[dis.Instruction], points: Mapping[int, Point]) -> dict[int, int]:
    """The compiler copies a `finally` block and a short exit, so a statement may start twice."""
    starts = {}
    for number, point in points.items():
        inside = [each for each in instructions if _is_in(each, point.statement)]
        if point.lines and inside:
            first = inside[0]
            # It also copies the test of a `while` to the loop's end, where nothing starts.
            for each in inside[:1] if isinstance(point.statement, ast.While) else inside:
                if (each.opname, each.positions) == (first.opname, first.positions):
                    starts[each.offset] = number
    return starts


def _skips(
    instructions: Sequence[dis.Instruction], points: Mapping[int, Point]
) -> dict[int, dict[int, int]]:
    """For each jump in the test of an `if`, the destinations that pass its body by."""
    skips: dict[int, dict[int, int]] = {}
    indices = {each.offset: index for index, each in enumerate(instructions)}
    for number, point in points.items():
        guard = point.statement
        if point.lines or not isinstance(guard, ast.If):
            continue
        for index, jump in enumerate(instructions):
            if not (jump.opname.startswith("POP_JUMP_IF") and _is_in(jump, guard.test)):
                continue
            sides = [index + 1, indices[jump.argval]]
            sides += [index + 2] * (instructions[index + 1].opname == "NOT_TAKEN")
            for side in sides:
                if _passes_by(guard, instructions, indices, side):
                    skips.setdefault(jump.offset, {})[instructions[side].offset] = number
    return skips


def _passes_by(
    guard: ast.If, instructions: Sequence[dis.Instruction], indices: Mapping[int, int], index: int
) -> bool:
    """The compiler gives the test's own place to the jumps and the `return` that it adds."""
    for _ in instructions:
        at = instructions[index]
        if any(_is_in(at, statement) for statement in guard.body):
            return False
        if not _is_in(at, guard.test) and at.positions and at.positions.lineno:
            return True
        if at.opname in _JUMPS:
            if at.argval <= at.offset and not _is_in_loop_of(
                guard, instructions[indices[at.argval]]
            ):
                return True
            index = indices[at.argval]
        elif at.opname in _GLUE:
            index += 1
        else:
            following = instructions[min(index + 1, len(instructions) - 1)].opname
            return "RETURN_CONST" in at.opname or following == "RETURN_VALUE"
    return False


def _is_in_loop_of(guard: ast.If, target: dis.Instruction) -> bool:
    """A comprehension in the test jumps back too."""
    return target.opname == "FOR_ITER" and _is_in(target, guard.test)


def _is_in(instruction: dis.Instruction, node: ast.stmt | ast.expr) -> bool:
    at = instruction.positions
    if at is None or at.lineno is None or at.end_lineno is None:
        return False
    starts_in = (node.lineno, node.col_offset) <= (at.lineno, at.col_offset or 0)
    end = (node.end_lineno or 0, node.end_col_offset or 0)
    return starts_in and (at.end_lineno, at.end_col_offset or 0) <= end
