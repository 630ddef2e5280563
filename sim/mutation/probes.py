"""Plant calls in a function that tell when its changed code runs, or which statements do."""

import ast
import builtins
import difflib
from collections.abc import Callable
from typing import Any

from slotsim.sim.mutation.functions import Definition, is_docstring

_NAME = "__slotsim_probe__"
_BLOCKS = ("body", "orelse", "finalbody")

ProbedLine = tuple[str, int]
"""A module and a statement's line."""


def listen(callback: Callable[[Any], None]) -> None:
    """Have the probes call this, with a `ProbedLine` if they are the control's."""
    setattr(builtins, _NAME, callback)


def at_statements(function: Definition, module: str) -> None:
    for node in list(ast.walk(function)):
        for field in _BLOCKS:
            block = getattr(node, field, None)
            if isinstance(block, list):
                for index in reversed(range(len(block))):
                    if not is_docstring(block[index]):
                        _insert(block, index, (module, block[index].lineno))


def at_differences(original: Definition, mutated: Definition) -> None:
    """Probe `mutated` exactly where it stops being `original`, down to one term of a guard."""
    if ast.dump(original.args) != ast.dump(mutated.args):
        _insert(mutated.body, 0)
    else:
        _probe_block(original.body, mutated.body)


def _probe_block(original: list[ast.stmt], mutated: list[ast.stmt]) -> None:
    old, new = ([ast.dump(each) for each in block] for block in (original, mutated))
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    for tag, start, end, new_start, new_end in reversed(matcher.get_opcodes()):
        if tag == "equal":
            continue
        is_pair = end - start == new_end - new_start == 1
        if not (is_pair and _probe_inside(original[start], mutated[new_start])):
            _insert(mutated, new_start, near=mutated[0] if mutated else original[0])


def _probe_inside(original: Any, mutated: Any) -> bool:
    """Probe the parts that differ. False if the whole node has to be probed instead."""
    if type(original) is not type(mutated) or not isinstance(mutated, ast.AST):
        return False
    if isinstance(mutated, ast.JoinedStr | ast.pattern | ast.arguments):
        return False
    for field, new in ast.iter_fields(mutated):
        old = getattr(original, field)
        if not _differ(old, new):
            continue
        if field in _BLOCKS and isinstance(new, list):
            _probe_block(old, new)
        elif isinstance(new, list):
            if len(old) != len(new):
                return False
            for index, (one, other) in enumerate(zip(old, new, strict=True)):
                if _differ(one, other):
                    if (probed := _probed(one, other)) is None:
                        return False
                    new[index] = probed
        elif (probed := _probed(old, new)) is not None:
            setattr(mutated, field, probed)
        else:
            return False
    return True


def _probed(original: Any, mutated: Any) -> Any:
    if _probe_inside(original, mutated):
        return mutated
    is_read = isinstance(getattr(mutated, "ctx", ast.Load()), ast.Load)
    if not isinstance(mutated, ast.expr) or isinstance(mutated, ast.Starred) or not is_read:
        return None
    # The probe gives None, so this has the expression's own value.
    return ast.copy_location(ast.BoolOp(ast.Or(), [_call(None), mutated]), mutated)


def _differ(old: Any, new: Any) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        return len(old) != len(new) or any(map(_differ, old, new))
    if isinstance(old, ast.AST) and isinstance(new, ast.AST):
        return ast.dump(old) != ast.dump(new)
    return type(old) is not type(new) or bool(old != new)


def _insert(
    block: list[ast.stmt], index: int, place: ProbedLine | None = None, near: ast.stmt | None = None
) -> None:
    probe = ast.Expr(_call(place))
    block.insert(index, ast.copy_location(probe, block[index] if block[index:] else near or probe))


def _call(place: ProbedLine | None) -> ast.Call:
    return ast.Call(ast.Name(_NAME, ast.Load()), [ast.Constant(place)], [])  # type: ignore[arg-type]
