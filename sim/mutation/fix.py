"""The fix under test: a patch, a git range, or named functions."""

import ast
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from slotsim.errors import SlotsimError, suggest
from slotsim.files import decode, read_text
from slotsim.sim.gate import git
from slotsim.sim.mutation import modules, patches
from slotsim.sim.mutation.functions import Definition, functions_in, parse_module, span


class Change(Struct, frozen=True, kw_only=True):
    """The fix's part in one module."""

    module: str
    on_disk: str
    after: str
    lines: frozenset[int]
    """The numbers of the fix's lines in `after`."""
    before: str | None = None
    """None for named functions, which have no earlier text."""
    hunks: tuple[patches.Hunk, ...] = ()


class Fix(Struct, frozen=True):
    name: str
    changes: tuple[Change, ...]
    notes: tuple[str, ...] = ()
    tests: dict[str, str] = {}
    """The text of each test file that the patch creates, by its path."""


def from_diff(text: str, name: str, engine: str | None) -> Fix:
    parsed = patches.parse(text, name)
    changes, left_out, tests = [], [], {}
    for path in dict.fromkeys(map(patches.path_of, parsed)):
        own = [patch for patch in parsed if patches.path_of(patch) == path]
        new = own[0].is_added_file or own[-1].is_removed_file or own[0].is_rename
        is_code = path.endswith(".py") and not modules.is_test(path) and any(own)
        module = modules.module_of(path, engine, new=new) if is_code else None
        if module is None:
            left_out.append(path)
            if modules.is_test(path) and own[0].source_file == "/dev/null" and any(own):
                tests[path] = patches.sides("", own, path).after
            continue
        on_disk = _text_of(module, engine)
        if not on_disk and not new:
            raise SlotsimError(f"{name} changes {path}, which this engine does not have.")
        changes.append(_change(module, on_disk, patches.sides(on_disk, own, path)))
    notes = _notes(left_out)
    edited = [path for path in left_out if modules.is_test(path) and path not in tests]
    if edited and any(change.after != change.on_disk for change in changes):
        notes += (f"pytest reads these tests as they are on disk, unpatched: {', '.join(edited)}",)
    return _checked(Fix(name, tuple(changes), notes, tests))


def from_base(base: str, folder: Path, engine: str | None) -> Fix:
    """All that differs from where HEAD left `base`, committed or not. `A..B` ends at B instead."""
    top = git.top_of(folder)
    start, is_range, end = base.replace("...", "..").partition("..")
    fork = git.fork_point(top, start, _commit(top, end or "HEAD") if end else "HEAD")
    if is_range and _commit(top, end or "HEAD") != _commit(top, "HEAD"):
        plain = ("--no-ext-diff", "--no-color", "--no-renames", "--no-prefix")
        return from_diff(_git(top, "diff", *plain, fork, _commit(top, end)), base, engine)
    listed = _git(top, "diff", "--name-only", "--no-renames", "-z", fork)
    listed += _git(top, "ls-files", "--others", "--exclude-standard", "-z", "--", "*.py")
    tracked = set(_git(top, "ls-tree", "-r", "--name-only", "-z", fork).split("\0"))
    changes, left_out = [], []
    for path in sorted(set(listed.split("\0")) - {""}):
        is_code = path.endswith(".py") and not modules.is_test(path)
        module = modules.module_of(path, engine, new=True) if is_code else None
        file = modules.file_of(module, engine) if module else None
        if module is None or file is None or file.resolve() != (top / path).resolve():
            left_out.append(path)
            continue
        before = _git(top, "cat-file", "blob", f"{fork}:{path}") if path in tracked else ""
        on_disk = _text_of(module, engine)
        changes.append(_change(module, on_disk, patches.between(before, on_disk, path)))
    return _checked(Fix(f"the changes since {base} in {top}", tuple(changes), _notes(left_out)))


def from_targets(names: Sequence[str], engine: str | None) -> Fix:
    """`MODULE:FUNCTION`, `MODULE:CLASS.METHOD`, `MODULE:CLASS`, or a whole `MODULE`."""
    lines: dict[str, set[int]] = {}
    for name in names:
        written, _, qualname = name.partition(":")
        module = _module_named(written, engine)
        tree = parse_module(_text_of(module, engine), modules.shown_path(module))
        chosen = _functions_named(tree, qualname, name)
        lines.setdefault(module, set()).update(line for each in chosen for line in span(each))
    texts = {module: _text_of(module, engine) for module in lines}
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


def _text_of(module: str, engine: str | None) -> str:
    file = modules.file_of(module, engine)
    return read_text(file) if file is not None and file.is_file() else ""


def _change(module: str, on_disk: str, sides: patches.Sides) -> Change:
    def same_as_disk(text: str) -> str:
        return on_disk if patches.lines_of(text) == patches.lines_of(on_disk) else text

    return Change(
        module=module,
        on_disk=on_disk,
        after=same_as_disk(sides.after),
        before=same_as_disk(sides.before),
        lines=frozenset(line for hunk in sides.hunks for line in hunk.added),
        hunks=sides.hunks,
    )


def _notes(left_out: Sequence[str]) -> tuple[str, ...]:
    others = [path for path in left_out if not modules.is_test(path)]
    shown = ", ".join(others[:8]) + (f" and {len(others) - 8} more" if len(others) > 8 else "")
    note = f"neither applied, reverted nor mutated, as not the engine's Python: {shown}"
    return (note,) if others else ()


def _checked(fix: Fix) -> Fix:
    if not any(change.hunks for change in fix.changes):
        left_out = "".join(f" ({note})" for note in fix.notes)
        raise SlotsimError(
            f"there is nothing to mutate: no engine code is changed by {fix.name}{left_out}."
        )
    return fix


def _commit(top: Path, name: str) -> str:
    if commit := git.commit_of(top, name):
        return commit
    raise SlotsimError(f"--base: {top} has no commit, branch or tag {name!r}.")


def _git(folder: Path, *arguments: str) -> str:
    return decode(git.ask(folder, *arguments), f"git {' '.join(arguments)}")
