"""What is known of the loaded SGLang's names, and what to say when one is missing."""

import difflib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from slotsim.backend.protocol import Renamed, Target
from slotsim.backend.releases import is_release
from slotsim.backend.renames.outline import name_of, scope_of
from slotsim.backend.sglang.layout.survey import Sources, survey

Heir = str | Callable[[Any], Any] | None
"""A name or a path from the old owner, a `module:name`, a reader, or None if it is gone."""

FORKS = "slotsim.backend.sglang.forks"


class Layout:
    def __init__(self) -> None:
        self.renamed: dict[str, str] = {}
        self.lost: dict[str, tuple[str, ...]] = {}
        self.declared: dict[str, Heir] = {}
        """By a plugin, for a `name` or a `Class.name`."""
        self.missed: set[str] = set()
        """The lost names that the adapter has looked for, and done without."""
        self.has_plugins_run = False
        self._by_old_name: dict[str, list[tuple[str, str]]] = {}

    def survey(self, root: Path, target: Target) -> None:
        if is_release(target.engine or "") and not (target.files or target.sources):
            return
        root = root.resolve()
        instead = {f"{name.replace('.', '/')}.py": text for name, text in target.sources}
        inside = (file for file in target.files if Path(file.path).is_relative_to(root))
        texts = instead | {str(Path(file.path).relative_to(root)): file.text for file in inside}
        found = survey(Sources(root, texts), target.renamed)
        self.lost = found.lost
        for old, now in found.renamed.items():
            self._add(old, now)

    def declare(self, name: str, heir: Heir) -> None:
        self.declared[name] = heir
        if isinstance(heir, str) and (":" in heir or heir.isidentifier()):
            for old in (old for old in self.lost if name in (name_of(old), _qualified(old))):
                is_whole = ":" in heir
                self._add(
                    old, place_of(heir) if is_whole else old.removesuffix(name_of(old)) + heir
                )

    def _add(self, old: str, now: str) -> None:
        self.renamed[old] = now
        self._by_old_name.setdefault(name_of(old), []).append((old, now))

    def pairs(self) -> Renamed:
        """A diff's come first. The members that only went along with their class are left out."""
        return tuple(
            (old, now)
            for old, now in self.renamed.items()
            if name_of(old) != name_of(now) or self.renamed.get(scope_of(old)) != scope_of(now)
        )

    def heirs_of(self, name: str) -> list[tuple[str, str]]:
        return self._by_old_name.get(name, [])

    def class_names(self, kind: type) -> list[str]:
        """Those of a class and of its bases, each with the name that it had before."""
        names = [each.__name__ for each in kind.__mro__]
        return names + [name_of(old) for old, now in self.renamed.items() if name_of(now) in names]

    def key_for(self, name: str, kind: type | None) -> str | None:
        """The key under which a plugin has declared this member's heir."""
        keys = (*(f"{each}.{name}" for each in (self.class_names(kind) if kind else ())), name)
        return next((key for key in keys if key in self.declared), None)

    def is_new_name(self, name: str) -> bool:
        return name in self.declared.values() or name in map(name_of, self.renamed.values())

    def former_name(self, name: str) -> str | None:
        """The lost one whose likeliest heir this is."""
        return next((name_of(old) for old, new in self.lost.items() if new[:1] == (name,)), None)

    def note_miss(self, lost_name: str | None) -> None:
        is_declared = any(name_of(key) == lost_name for key in self.declared)
        if self.has_plugins_run and lost_name and not is_declared:
            self.missed.add(lost_name)

    def remedy(self, name: str, beside: object = None) -> str:
        """The one line of a plugin that maps a name. `beside` is the object that lacks it."""
        for key, heir in self.declared.items():
            if name_of(key) == name:
                meant = "says that it is gone" if heir is None else f"maps it to {heir!r}, in vain"
                return f"A plugin's register_rename {meant}"
        guesses = [each for old, some in self.lost.items() if name_of(old) == name for each in some]
        guesses += difflib.get_close_matches(name, dir(beside), n=1) if beside is not None else []
        heir = guesses[0] if guesses else "NEW_NAME"
        return (
            f"If it is now called {heir}, map it with this line in a --plugin, "
            f'from {FORKS}: register_rename("{name}", "{heir}")'
        )


def place_of(target: str) -> str:
    """The place of `module:name`. The module may be given in full, or from `sglang.srt` down."""
    module, _, name = target.partition(":")
    return f"sglang/srt/{module.removeprefix('sglang.srt.').replace('.', '/')}.py:{name}"


def module_of(place: str) -> str:
    """In full."""
    return place.partition(":")[0].removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _qualified(place: str) -> str:
    return place.partition(":")[2]


LAYOUT = Layout()
