"""Change what a live function does by giving it new code.

The function object stays the same one, so every decorator, alias, subclass and table that holds
it runs the new code, wherever its package is installed.
"""

import __future__

import ast
import contextlib
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType

from slotsim.backend.edits import live_functions, nested, note_text
from slotsim.sim.mutation import probes
from slotsim.sim.mutation.functions import Definition, parse_function
from slotsim.sim.mutation.records import Swap


class NeedsImport(Exception):
    """A live function cannot take this code, so the engine must be imported with it."""


@contextlib.contextmanager
def in_force(swaps: Sequence[Swap], *, probed: bool = True) -> Iterator[None]:
    """Run the mutated text, probed where it differs. Unchanged text is probed at each statement."""
    with contextlib.ExitStack() as undo:
        for swap in swaps:
            for function, name, value in list(_assignments(swap, probed)):
                undo.callback(setattr, function, name, getattr(function, name))
                setattr(function, name, value)
        yield


def _assignments(swap: Swap, probed: bool) -> Iterator[tuple[FunctionType, str, object]]:
    original = parse_function(swap.original, swap.first_line)
    mutated = parse_function(swap.mutated, swap.first_line)
    if probed and swap.mutated == swap.original:
        probes.at_statements(mutated, swap.module)
    elif probed:
        probes.at_differences(original, mutated)
    lines = range(swap.first_line, swap.first_line + swap.original.count("\n"))
    for function in live_functions(swap.module):
        old = function.__code__
        if old.co_firstlineno not in lines or not f"{old.co_qualname}.".startswith(
            f"{swap.qualname}."
        ):
            continue
        # A function inside it is live too if it was made on import, as a decorator's wrapper is.
        olds, news = (_namesakes(each, swap.qualname, old) for each in (original, mutated))
        if len(olds) != len(news):
            raise NeedsImport
        starts = [code.co_firstlineno for code in olds]
        new = news[starts.index(old.co_firstlineno)]
        if new.co_freevars != old.co_freevars:
            raise NeedsImport
        note_text(new, _in_place(swap))
        yield function, "__code__", new
        if old.co_qualname == swap.qualname and ast.dump(original.args) != ast.dump(mutated.args):
            yield from _defaults(function, mutated.args)


def _in_place(swap: Swap) -> str:
    """A module's text that has only the mutated function, at its own lines and columns."""
    heading = ["if 1:"] * (swap.mutated[0] in " \t")
    return "\n".join([*[""] * (swap.first_line - 1 - len(heading)), *heading, swap.mutated])


def _namesakes(definition: Definition, qualname: str, live: CodeType) -> list[CodeType]:
    """Compile the definition as its module would, and give each code that is named as `live`."""
    node: ast.stmt = definition
    if "__class__" in live.co_freevars:
        # The function has a cell for `super()`, so its code must take one even if it lost the call.
        definition.body.append(
            ast.If(ast.Constant(0), [ast.Expr(ast.Name("__class__", ast.Load()))], [])
        )
    for name in reversed(qualname.split(".")[:-1]):
        outer = ast.parse(f"class {name}: pass").body[0]
        vars(outer)["body"], node = [node], outer
    tree = ast.fix_missing_locations(ast.Module([node], []))
    flags = live.co_flags & __future__.annotations.compiler_flag
    code = compile(tree, live.co_filename, "exec", flags, dont_inherit=True)
    return [each for each in nested(code) if each.co_qualname == live.co_qualname]


def _defaults(
    function: FunctionType, arguments: ast.arguments
) -> Iterator[tuple[FunctionType, str, object]]:
    def value(node: ast.expr) -> object:
        try:
            return ast.literal_eval(node)
        except ValueError:
            raise NeedsImport from None

    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    yield function, "__defaults__", tuple(map(value, arguments.defaults)) or None
    yield function, "__kwdefaults__", {key.arg: value(node) for key, node in keywords if node}
