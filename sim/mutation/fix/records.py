"""A fix as the text of each module with it and without it."""

from collections.abc import Sequence

from msgspec import Struct

from slotsim.errors import SlotsimError
from slotsim.sim.mutation import modules, patches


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


def change_of(module: str, on_disk: str, sides: patches.Sides) -> Change:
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


def left_behind(moved: Change, path: str, old_path: str, engine: str | None) -> list[Change]:
    """A moved module's old name, which reverted importers ask for.

    A move is no change of behaviour, so the revert has the old text under both names.
    """
    module = modules.beside(moved.module, path, old_path)
    if module is None:
        return []
    on_disk = modules.text_of(module, engine)
    return [change_of(module, on_disk, patches.Sides(moved.before or "", on_disk, ()))]


def fix_of(
    name: str,
    changes: Sequence[Change],
    *,
    left_out: Sequence[str],
    scripts: Sequence[Change],
    tests: dict[str, str],
    notes: Sequence[str] = (),
) -> Fix:
    """The fix, with a note on each kind of file that is no part of it."""
    others = [path for path in left_out if not modules.is_test(path)]
    loose = [modules.shown_path(script.module) for script in scripts if script.hunks]
    notes = (
        *_naming("neither applied, reverted nor mutated, as not the engine's Python", others),
        *_naming("left out, as outside any package and imported by no package or test", loose),
        *notes,
    )
    if not any(change.hunks for change in changes):
        why = "".join(f" ({note})" for note in notes)
        raise SlotsimError(f"there is nothing to mutate: no engine code is changed by {name}{why}.")
    return Fix(name, tuple(changes), notes, tests)


def _naming(words: str, paths: Sequence[str]) -> list[str]:
    more = f" and {len(paths) - 8} more" if len(paths) > 8 else ""
    return [f"{words}: {', '.join(paths[:8])}{more}"] if paths else []
