"""The fix in a patch, which the engine may have already or not."""

from collections.abc import Sequence

from unidiff.patch import PatchedFile

from slotsim.errors import SlotsimError
from slotsim.sim.mutation import diffs, modules, patches
from slotsim.sim.mutation.fix.records import Change, Fix, change_of, fix_of, left_behind
from slotsim.sim.mutation.fix.scripts import imports_of, without_scripts


def from_diff(text: str, name: str, engine: str | None, *, backend: str = "") -> Fix:
    changes, left_out, tests, used = [], [], {}, modules.of_backend(backend, engine)
    files = diffs.by_file(diffs.parse(text, name))
    for path, own in files.items():
        is_code = path.endswith(".py") and not modules.is_test(path)
        made = _changes(path, own, name, engine) if is_code else []
        # A copy's original, or a file that takes a moved one's name, is a change of its own.
        changes += made[:1] if _origin(own) in files else made
        left_out += [] if made else [path]
        if modules.is_test(path):
            used |= _imports_in(own)
            if own[0].source_file == "/dev/null" and any(own):
                tests[path] = patches.sides("", own, path).after
    kept, scripts = without_scripts(changes, engine, used.__contains__)
    if not kept:  # The patch was named as the fix, and loose files are all that it has.
        kept, scripts = changes, []
    notes = []
    edited = [path for path in left_out if modules.is_test(path) and path not in tests]
    if edited and any(change.after != change.on_disk for change in kept):
        notes.append(
            f"pytest reads these tests as they are on disk, unpatched: {', '.join(edited)}"
        )
    return fix_of(name, kept, left_out=left_out, scripts=scripts, tests=tests, notes=notes)


def _changes(path: str, own: Sequence[PatchedFile], name: str, engine: str | None) -> list[Change]:
    origin = _origin(own)
    is_new = own[0].is_added_file or own[-1].is_removed_file or origin is not None
    module = modules.module_of(path, engine, new=is_new) if any(own) or origin else None
    old = modules.module_of(origin, engine) if origin else None
    if module is None and origin and old:
        module = modules.beside(old, origin, path)
    if module is None:
        return []
    on_disk = modules.text_of(module, engine)
    text = on_disk or (modules.text_of(old, engine) if old else "")
    if not text and not is_new:
        raise SlotsimError(f"{name} changes {path}, which this engine does not have.")
    change = change_of(module, on_disk, patches.sides(text, own, path))
    return [change, *(left_behind(change, path, origin, engine) if origin else ())]


def _origin(own: Sequence[PatchedFile]) -> str | None:
    return next(filter(None, map(diffs.origin_of, own)), None)


def _imports_in(own: Sequence[PatchedFile]) -> set[str]:
    """Of a test, by the lines that the patch shows of it."""
    lines = (line.value.strip() for patch in own for hunk in patch for line in hunk)
    return {name for line in lines if "import" in line for name in imports_of(line, "")}
