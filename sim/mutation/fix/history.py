"""The fix in a checkout's history: all since a base, or a range of commits."""

import difflib
import functools
from collections.abc import Iterator
from pathlib import Path

from slotsim.errors import SlotsimError
from slotsim.sim.gate import git
from slotsim.sim.mutation import modules, patches
from slotsim.sim.mutation.fix.records import Change, Fix, change_of, fix_of, left_behind
from slotsim.sim.mutation.fix.scripts import imports_of, without_scripts

_MOVED_LIKENESS = 0.5
"""A new file with this share of a removed one's lines is that file, moved, as git reckons too."""


def from_base(base: str, folder: Path, engine: str | None, *, backend: str = "") -> Fix:
    """All that differs from where HEAD left `base`, committed or not. `A..B` ends at B instead."""
    history = _History(git.top_of(folder), base, engine)
    changes, left_out = [], []
    for path in history.paths:
        if path not in history.origins.values():
            made = history.changes_to(path)
            changes += made
            left_out += [] if made else [path]
    named = modules.of_backend(backend, engine)
    kept, scripts = without_scripts(
        changes, engine, lambda module: history.is_used(module, named, set())
    )
    name = base if history.end else f"the changes since {base} in {history.top}"
    return fix_of(name, kept, left_out=left_out, scripts=scripts, tests=dict(history.new_tests()))


class _History:
    def __init__(self, top: Path, base: str, engine: str | None) -> None:
        self.top, self._engine = top, engine
        start, is_range, end = base.replace("...", "..").partition("..")
        self.end = _commit(top, end or "HEAD") if is_range else None
        """None for the files as they are on disk."""
        self._fork = git.fork_point(top, start or "HEAD", self.end or "HEAD")
        self._is_past = self.end not in (None, git.commit_of(top, "HEAD"))
        self._old = git.files_at(top, self._fork)
        if self.end is None:
            self.paths = git.changed_since(top, self._fork)
            self._new = {path for path in self.paths if (top / path).is_file()}
        else:
            self.paths = git.changed_between(top, self._fork, self.end)
            self._new = git.files_at(top, self.end)
        if self.end and not self._is_past:  # Edits since then must be taken out again.
            edited = self._new.intersection(git.changed_since(top, self.end, "*.py"))
            self.paths = sorted({*self.paths, *filter(_is_code, edited)})

    def changes_to(self, path: str) -> list[Change]:
        module = self._module_at(path)
        if module is None:
            return []
        origin, on_disk = self.origins.get(path), modules.text_of(module, self._engine)
        sides = patches.between(self._before(origin or path), self._after(path), path)
        if self._is_past:  # Later commits stay in force, around the range's own lines.
            sides = patches.laid_over(on_disk, sides, path)
        change = change_of(module, on_disk, sides)
        return [change, *(left_behind(change, path, origin, self._engine) if origin else ())]

    @functools.cached_property
    def origins(self) -> dict[str, str]:
        """Where each moved file came from. git cannot tell for one that has not been added."""
        code = list(filter(_is_code, self.paths))
        gone = {path: self._lines(self._fork, path) for path in code if path not in self._new}
        added = [path for path in code if gone and path not in self._old and self._module_at(path)]
        pairs = []
        for path in added:
            matcher = difflib.SequenceMatcher(None, [], self._lines(self.end, path))
            for origin, lines in gone.items():
                matcher.set_seq1(lines)
                pairs.append((-matcher.quick_ratio(), path, origin))
        origins: dict[str, str] = {}
        for likeness, path, origin in sorted(pairs):
            if -likeness >= _MOVED_LIKENESS and origin not in origins.values():
                origins.setdefault(path, origin)
        return origins

    def is_used(self, module: str, named: set[str], seen: set[str]) -> bool:
        """Whether it is the backend, or is imported by that, a test or a package, at any remove."""
        if module in named:
            return True
        for path in git.mentioning(self.top, module.rpartition(".")[2], "*.py"):
            user = modules.module_of(path, self._engine) or ""
            if path not in seen and module in imports_of((self.top / path).read_bytes(), user):
                seen.add(path)
                if modules.is_test(path) or (
                    user
                    and (
                        modules.is_in_package(user, self._engine) or self.is_used(user, named, seen)
                    )
                ):
                    return True
        return False

    def new_tests(self) -> Iterator[tuple[str, str]]:
        """Those that a past range created, and that the checkout may no longer have."""
        for path in self.paths if self._is_past else ():
            if modules.is_test(path) and path not in self._old:
                data = self._bytes(self.end, path)
                if b"\0" not in data:
                    yield path, data.decode(errors="replace")

    def _module_at(self, path: str) -> str | None:
        """Only if it is this very file that an import of the module would find."""
        module = modules.module_of(path, self._engine, new=True) if _is_code(path) else None
        file = modules.file_of(module, self._engine) if module else None
        return module if file and file.resolve() == (self.top / path).resolve() else None

    def _before(self, path: str) -> str:
        return modules.decoded(self._bytes(self._fork, path), path) if path in self._old else ""

    def _after(self, path: str) -> str:
        return modules.decoded(self._bytes(self.end, path), path) if path in self._new else ""

    def _lines(self, commit: str | None, path: str) -> list[bytes]:
        is_there = path in (self._old if commit == self._fork else self._new)
        return self._bytes(commit, path).splitlines() if is_there else []

    def _bytes(self, commit: str | None, path: str) -> bytes:
        return git.file_at(self.top, commit, path) if commit else (self.top / path).read_bytes()


def _is_code(path: str) -> bool:
    return path.endswith(".py") and not modules.is_test(path)


def _commit(top: Path, name: str) -> str:
    if commit := git.commit_of(top, name):
        return commit
    raise SlotsimError(f"--base: {top} has no commit, branch or tag {name!r}.")
