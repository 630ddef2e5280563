"""The files that a command's result depends on, and the wait for one of them to change."""

import contextlib
import os
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from slotsim.backend.code import code_of
from slotsim.backend.protocol import Target
from slotsim.errors import SlotsimError

CODE: tuple[str, ...] = (".py", ".so")
SCENARIOS = (".toml",)
_LOOK_MS = 100


@dataclass
class Places:
    trees: dict[Path, tuple[str, ...]] = field(default_factory=dict)
    """Folders, each with the endings of the files that count, at any depth."""
    files: set[Path] = field(default_factory=set)
    scripts: set[Path] = field(default_factory=set)
    """Python files. Those beside one count too, since it may import them."""
    outputs: set[Path] = field(default_factory=set)
    """What the command itself writes."""

    def add(self, path: str | Path, endings: tuple[str, ...] = CODE) -> None:
        """It need not exist yet. A link counts, and so does what it leads to."""
        for each in {Path(os.path.abspath(path)), Path(os.path.realpath(path))}:  # noqa: PTH100
            (self.scripts if each.suffix == ".py" else self.files).add(each)
            if os.path.isdir(each):  # noqa: PTH112
                self.trees[each] = tuple({*self.trees.get(each, ()), *endings})

    def add_code(self, target: Target) -> None:
        code = code_of(target)
        self.add(place := code.root / (code.package or code.entry))
        if place.suffix == ".py" and not code.root.name.endswith("-packages"):
            for marker in code.root.glob("*/__init__.py"):  # A script may import these.
                self.add(marker.parent)
        for plugin in target.plugins:
            with contextlib.suppress(SlotsimError):  # The round will say that it is missing.
                self.add_code(Target(backend=plugin))  # It is named and found as a factory is.


def changes(places: Places) -> Generator[list[Path], None, None]:
    """What has changed since the last answer, ten times a second. The first answer starts it."""
    import watchfiles

    endings = dict.fromkeys((str(script.parent) for script in places.scripts), CODE)
    named = {str(each) for each in places.files | places.scripts}
    walked: dict[str, tuple[str, ...]] = {}
    for tree, own in places.trees.items():
        for folder, links in _folders(str(tree)):
            walked[folder] = endings[folder] = endings.get(folder, ()) + own
            named |= {os.path.realpath(link) for link in links if link.endswith(own)}
    outputs = {os.path.realpath(each) for each in places.outputs}
    # An editor saves by renaming, so a file is watched through its folder, which may be gone too.
    above = {str(parent) for each in named for parent in Path(each).parents}
    around = {str(next(filter(Path.is_dir, Path(each).parents))) for each in named}

    def counts(_: object, path: str) -> bool:
        folder, name = os.path.split(path)
        if path in named or path in walked or (path in above and path not in around):
            return True
        if not _is_plain(name) or os.path.realpath(path) in outputs:
            return False
        is_new_folder = folder in walked and os.path.isdir(path)  # noqa: PTH112
        return is_new_folder or name.endswith(endings.get(folder, ()))

    events = watchfiles.watch(
        *sorted({*endings, *around}),
        watch_filter=counts,
        recursive=False,
        rust_timeout=_LOOK_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    with contextlib.closing(events):
        for batch in events:
            yield sorted({Path(path) for _, path in batch})


def _folders(tree: str) -> Iterable[tuple[str, list[str]]]:
    """Each folder at or under this one, with the links to files in it."""
    seen, waiting = {tree}, [tree]
    while waiting:
        folder, links = waiting.pop(), []
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in (each for each in entries if _is_plain(each.name)):
                if entry.is_dir():
                    path = os.path.realpath(entry) if entry.is_symlink() else entry.path
                    waiting += [path] * (path not in seen)
                    seen.add(path)
                elif entry.is_symlink():
                    links.append(entry.path)
            yield folder, links


def _is_plain(name: str) -> bool:
    return not name.startswith(".") and name != "__pycache__"
