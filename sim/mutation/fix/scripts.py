"""Tell a fix's modules from loose scripts, which would run if they were imported.

A file outside any package is a module only if something imports it. That is read from source.
"""

import ast
import contextlib
import importlib.util
from collections.abc import Callable, Sequence

from slotsim.sim.mutation import modules
from slotsim.sim.mutation.fix.records import Change

_IMPORTERS = ("import_module", "importorskip", "__import__")


def without_scripts(
    changes: Sequence[Change], engine: str | None, is_used: Callable[[str], bool]
) -> tuple[list[Change], list[Change]]:
    """The modules and the scripts. `is_used` says whether other code imports a loose module."""
    kept = {
        change.module: change
        for change in changes
        if modules.is_in_package(change.module, engine) or is_used(change.module)
    }
    unread = list(kept.values())
    while unread and len(kept) < len(changes):
        user = unread.pop()
        names = imports_of(user.after, user.module) | imports_of(user.before or "", user.module)
        added = {each.module: each for each in changes if each.module in names - kept.keys()}
        kept |= added
        unread += added.values()
    return (
        [change for change in changes if change.module in kept],
        [change for change in changes if change.module not in kept],
    )


def imports_of(source: str | bytes, module: str) -> set[str]:
    """The names that this source of `module` may import."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return set()
    names: set[str] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                names.update(alias.name for alias in node.names)
            case ast.ImportFrom():
                with contextlib.suppress(ImportError):
                    written = "." * node.level + (node.module or "")
                    base = importlib.util.resolve_name(written, module.rpartition(".")[0])
                    names.update((base, *(f"{base}.{alias.name}" for alias in node.names)))
            case ast.Call(
                func=ast.Name(id=called) | ast.Attribute(attr=called),
                args=[ast.Constant(value=str(name)), *_],
            ) if called in _IMPORTERS:
                names.add(name)
    return names
