"""Find the base that `--base` names, and how the engine under test differs from it."""

import ast
import contextlib
import filecmp
import importlib.util
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from slotsim.backend import probes, registry
from slotsim.backend.code import Code, code_of
from slotsim.backend.protocol import File, Target
from slotsim.backend.releases import is_release, release_named
from slotsim.backend.renames.diff import renamed_in
from slotsim.backend.targets import title_of
from slotsim.errors import SlotsimError
from slotsim.scenarios.generate.geometry import Geometry
from slotsim.scenarios.generate.themes import shares_in, themes_in
from slotsim.sim.gate import git
from slotsim.sim.gate.comparison import ChangedFile, ChangedLine, Comparison, NewTerm, Side
from slotsim.sim.gate.lines import changed_lines, code_around, new_terms
from slotsim.sim.mutation.modules import is_test

_NEAR_PERCENT, _FAR_PERCENT = 65, 30
_COMPILED = (".rs", ".so", "Cargo.toml", "Cargo.lock")
"""The Rust tree core is built from these, and a checkout has only its own build."""


class Sides(Struct, frozen=True, kw_only=True):
    change: Target
    """The engine under test, with probes in the functions that were changed."""
    base: Target
    comparison: Comparison
    python_core_only: bool = False
    """The base has no build of the Rust tree core that is its own."""
    files: tuple[ChangedFile, ...] = ()
    """The engine's own, as they were when the command started."""


class _Difference(Struct, frozen=True):
    side: Side
    before: dict[Path, str | None]
    """The base's text of each Python file that differs, or None for one that it lacks."""
    others: tuple[Path, ...]
    engine: str | None = None
    """Set if the base can be loaded whole from a folder of its own."""


def find_sides(asked: str, target: Target, *, follow: bool = True) -> Sides:
    """`asked` is a release, a folder that holds the engine, or else a git ref.

    Without `follow`, no changed line is looked for. Between two releases there are thousands.
    """
    if not asked.strip():
        raise SlotsimError("--base is empty. Name a git ref, a folder or a release.")
    record = registry.record_of(target)
    code, folder = code_of(target), Path(os.path.expanduser(asked)).absolute()  # noqa: PTH111
    if is_release(asked) and record.releases:
        difference = _from_folder(asked, target, code)
    elif os.path.isdir(folder) and not _is_ref(asked, code):  # noqa: PTH112
        difference = _from_folder(os.path.normpath(folder), target, code)
    elif record.releases and (release := release_named(asked)) and not _is_ref(asked, code):
        difference = _from_folder(release, target, code)  # A tag that no checkout here has.
    elif asked.startswith(("/", ".", "~")):  # No ref starts so.
        raise SlotsimError(f"--base: there is no folder {asked}.")
    else:
        _refuse_the_wrong_checkout(asked, target, code)
        difference = _from_git(asked, target, code)
    base = replace(target, fault=None, engine=difference.engine or target.engine)
    if difference.engine is None:
        files = tuple(File(str(path), text) for path, text in difference.before.items())
        base = replace(base, files=files)
    probed, lines, unwatched, texts = [], [], [], []
    edited: list[tuple[str, str, Collection[int]]] = []
    for path, before in difference.before.items():
        shown = os.path.relpath(path, code.root)
        is_followed = follow and shown.startswith(code.ownership)
        try:
            after = _decoded(path.read_bytes(), path) if path.is_file() else None
            texts.append(ChangedFile(str(path), shown, before, after))
        except SlotsimError:
            if is_followed and not is_test(shown):
                raise
            after = None  # Such as a test's sample of bad text, which the engine never imports.
        if after is None or not is_followed:
            unwatched.append(shown)
        elif not is_test(shown):
            changed, statements = changed_lines(before or "", after)
            probed += [File(str(path), after, statements)] * bool(changed)
            for line, (at, function) in changed.items():
                lines.append(ChangedLine(shown, line, (str(path), at), function))
            edited += [(f"{path.parent.name} {path.stem}", after, changed)] * bool(changed)
    renamed = (
        ()
        if is_release(target.engine or "")
        else renamed_in(difference.before, code.root, code.ownership)
    )
    is_broad = len(lines) > record.broad_lines
    if is_broad:  # No search aims at these lines, so a probe need only tell that one has run.
        probed = _only_on(lines, probed)
    shares_build = difference.engine is None
    comparison = Comparison(
        base=difference.side,
        change=side_of(os.path.normpath(target.engine or code.root), code),
        lines=tuple(lines),
        terms=() if is_broad else tuple(_terms_on(lines, texts)),
        unwatched=tuple(unwatched),
        uncompared=tuple(os.path.relpath(path, code.root) for path in difference.others),
        is_broad=is_broad,
        themes=_themes(edited, record.geometry, is_broad=is_broad),
        is_same=not (difference.before or difference.others or target.fault),
    )
    return Sides(
        change=replace(target, files=tuple(probed), renamed=renamed),
        base=base,
        comparison=comparison,
        files=tuple(texts),
        python_core_only=shares_build
        and any(p.name.endswith(_COMPILED) for p in difference.others),
    )


def _terms_on(lines: Sequence[ChangedLine], files: Sequence[ChangedFile]) -> Iterator[NewTerm]:
    for file in files:
        own = {line.line: line for line in lines if line.file == file.shown}
        for term, truth in new_terms(file.before or "", file.after or "") if own else ():
            if at := own.get(term.lineno):
                yield NewTerm(at, ast.unparse(term), truth, probes.deciding(file.path, term))


def _only_on(lines: Sequence[ChangedLine], files: Sequence[File]) -> list[File]:
    statements: defaultdict[str, set[int]] = defaultdict(set)
    for path, first in (line.statement for line in lines):
        statements[path].add(first)
    return [
        replace(each, probed=frozenset(statements[each.path]), with_gaps=False) for each in files
    ]


def _themes(
    edited: Sequence[tuple[str, str, Collection[int]]], geometry: Geometry, *, is_broad: bool
) -> dict[str, int]:
    """From each file's folder and name, its text and its changed lines."""
    if is_broad:
        files = ((text.split("\n"), changed) for _, text, changed in edited)
        return shares_in(" ".join(text[at - 1] for text, lines in files for at in lines), geometry)
    themes: dict[str, int] = {}
    for name, text, changed in edited:
        near, whole = code_around(text, changed)
        themes = dict.fromkeys(themes_in(whole, geometry), _FAR_PERCENT) | themes
        themes |= dict.fromkeys(themes_in(near and f"{name} {near}", geometry), _NEAR_PERCENT)
    return themes


def _is_ref(asked: str, code: Code) -> bool:
    """A branch wins over a folder of its name, such as `main`. A folder needs no git."""
    with contextlib.suppress(SlotsimError):
        return any(git.commit_of(code.root, name) for name in (asked, f"origin/{asked}"))
    return False


def _refuse_the_wrong_checkout(asked: str, target: Target, code: Code) -> None:
    """A ref means nothing for a release, and in an engine's checkout, nothing for slotsim's own."""
    if is_release(target.engine or ""):
        raise SlotsimError(
            f"--base {asked} is neither a release nor a folder, and {title_of(target)} is no "
            "git checkout. To test your checkout, add --engine PATH."
        )
    is_ours = target.backend in registry.BUILT_IN
    if is_ours and not (Path.cwd().is_relative_to(code.root) and (code.root / ".git").exists()):
        raise SlotsimError(
            f"--base {asked} would test slotsim's built-in engine, since no other is named. "
            "Add --engine PATH for a checkout, or --backend module:factory."
        )


def _from_git(ref: str, target: Target, code: Code) -> _Difference:
    """The base is this checkout, with the merge base's text in place of each file that differs."""
    top = git.top_of(code.root)
    fork = git.fork_point(top, ref)
    tracked = {top / path for path in git.paths(top, "ls-tree", "-r", "--name-only", "-z", fork)}
    folders = {folder for path in tracked for folder in path.parents}
    if code.root / code.entry not in tracked | folders:
        raise SlotsimError(
            f"--base: {ref} in {top} does not have {code.root / code.entry}, so it is no version "
            "of this engine."
        )
    plugins = {Path(plugin.rpartition(":")[0]).resolve() for plugin in target.plugins} & tracked
    package = code.root / code.package if code.package else top
    before: dict[Path, str | None] = {}
    others = []
    for name in git.changed_since(top, fork):
        path = top / name
        if path.suffix == ".py" and (path.is_relative_to(package) or path in plugins):
            if path in tracked:
                before[path] = _decoded(git.ask(top, "cat-file", "blob", f"{fork}:{name}"), path)
            elif path.is_file():
                before[path] = "" if path.stem == "__init__" and path.parent in folders else None
        elif path.name.endswith(_COMPILED) or (path in tracked and path.is_relative_to(package)):
            others.append(path)
    return _Difference(Side(ref, fork), before, tuple(others))


def _from_folder(name: str, target: Target, code: Code) -> _Difference:
    engine = name if registry.record_of(target).releases else None
    try:
        theirs = code_of(replace(target, engine=name)) if engine else _copy_in(Path(name), code)
    except SlotsimError as error:
        raise SlotsimError(str(error).replace("--engine", "--base")) from None
    if not (theirs.root / code.entry).exists():
        raise SlotsimError(
            f"--base {name} has no {code.entry}, so it is no version of the engine under test. "
            "If that is the wrong engine, add --engine PATH."
        )
    roots = (code.root, theirs.root.resolve())
    if not code.package:  # A user's backend may import anything in its checkout.
        depth = len(theirs.root.relative_to(name).parts)
        roots = ((code.root, *code.root.parents)[depth], Path(name).resolve())
    ours, old = (set(_python_files(root, code.package, roots.__contains__)) for root in roots)
    both = ours & old
    before = {
        roots[0] / each: _decoded((roots[1] / each).read_bytes(), each) if each in old else None
        for each in sorted(ours | old)
        if each not in both or not filecmp.cmp(roots[0] / each, roots[1] / each, False)
    }
    return _Difference(side_of(name, theirs), before, (), engine)


def _copy_in(folder: Path, code: Code) -> Code:
    """The engine in another checkout, where it may be some folders down, as it is in this one."""
    parts = code.root.parts
    places = (folder.joinpath(*parts[start:]) for start in range(len(parts), 0, -1))
    return replace(code, root=next((at for at in places if (at / code.entry).exists()), folder))


def _python_files(root: Path, package: str, is_a_side: Callable[[Path], bool]) -> Iterator[Path]:
    for folder, inner, names in os.walk(root / package):
        here = Path(folder)
        inner[:] = [
            name
            for name in inner
            if name.isidentifier()
            and not (is_a_side(here / name) or (here / name / "pyvenv.cfg").exists())
        ]
        found = (here / name for name in names if name.endswith(".py"))
        yield from (path.relative_to(root) for path in found if path.is_file())


def side_of(name: str, code: Code) -> Side:
    """A folder's commit is worth naming only if the engine is part of that commit."""
    try:
        is_tracked = not is_release(name) and git.paths(code.root, "ls-files", "-z", code.entry)
        commit = git.commit_of(code.root, "HEAD") if is_tracked else None
        edits = git.changed_since(code.root, commit, code.package or ".") if commit else []
    except SlotsimError:
        return Side(name)
    return Side(name, commit, any(path.endswith(".py") for path in edits))


def _decoded(data: bytes, path: Path) -> str:
    try:
        return importlib.util.decode_source(data)
    except (SyntaxError, UnicodeDecodeError) as error:
        raise SlotsimError(
            f"--base: {path} is not Python source that can be read: {error}"
        ) from None
