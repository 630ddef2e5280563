"""The fix as functions that the user names. It has no earlier text, so there is no revert."""

import ast
from collections.abc import Sequence

from slotsim.errors import SlotsimError, suggest
from slotsim.sim.mutation import modules
from slotsim.sim.mutation.fix.records import Change, Fix
from slotsim.sim.mutation.functions import Definition, functions_in, parse_module, span


def from_targets(names: Sequence[str], engine: str | None) -> Fix:
    """`MODULE:FUNCTION`, `MODULE:CLASS.METHOD`, `MODULE:CLASS`, or a whole `MODULE`."""
    lines: dict[str, set[int]] = {}
    for name in names:
        written, _, qualname = name.partition(":")
        module = _module_named(written, engine)
        tree = parse_module(modules.text_of(module, engine), modules.shown_path(module))
        chosen = _functions_named(tree, qualname, name)
        lines.setdefault(module, set()).update(line for each in chosen for line in span(each))
    texts = {module: modules.text_of(module, engine) for module in lines}
    changes = (
        Change(module=module, on_disk=text, after=text, lines=frozenset(lines[module]))
        for module, text in texts.items()
    )
    return Fix(", ".join(names), tuple(changes))


def _module_named(written: str, engine: str | None) -> str:
    if written.endswith(".py"):
        names = [modules.module_of(written, engine) or ""]
    else:
        names = [f"slotsim.{written}", written, f"{written}.__init__"]
    nearby: list[str] = []
    for name in names:
        file = modules.file_of(name, engine) if all(name.split(".")) else None
        if file is not None and file.is_file():
            return name
        if file is not None and name == written:
            package = written.rpartition(".")[0]
            nearby = [f"{package}.{each.stem}" for each in file.parent.glob("*.py")]
    advice = suggest(written, nearby) if nearby else "Write MODULE:QUALNAME, with dots in each."
    raise SlotsimError(f"--target: there is no Python module {written!r}. {advice}")


def _functions_named(tree: ast.Module, qualname: str, target: str) -> list[Definition]:
    functions = list(functions_in(tree))
    prefix = f"{qualname}." if qualname else ""
    chosen = [function for name, function in functions if f"{name}.".startswith(prefix)]
    if not chosen:
        names = {name for name, _ in functions}
        namesakes = {name for name in names if name.endswith(f".{qualname.split('.')[-1]}")}
        advice = suggest(qualname, namesakes or names)
        raise SlotsimError(f"--target {target}: that module defines no such function. {advice}")
    return chosen
