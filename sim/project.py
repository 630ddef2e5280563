"""A project's own `[tool.slotsim]` table, from the nearest pyproject.toml."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from msgspec import Struct
from msgspec.structs import replace

from slotsim import rootdir
from slotsim.backend import registry
from slotsim.errors import ScenarioError, SlotsimError, suggest
from slotsim.files import read_text
from slotsim.scenarios.reader import located, parse_toml
from slotsim.scenarios.validate import Place, record_from
from slotsim.sim.novelty.known import Entry, Keys, KnownFault, entry_from

_KEYS = ("known", "allow_known", "accepted_mutants", "plugins")


class Accepted(Struct, frozen=True, kw_only=True):
    """A mutant that survives because it changes nothing."""

    function: str
    change: str
    reason: str


class Project(Struct, frozen=True, kw_only=True):
    known: tuple[Keys, ...] = ()
    faults: tuple[KnownFault, ...] = ()
    """The entries of `known` that have a witness."""
    allow_known: bool = False
    accepted_mutants: tuple[Accepted, ...] = ()
    plugins: tuple[str, ...] = ()

    def allowing(self, allow_known: bool | None) -> "Project":
        """With a flag's or an argument's choice, if there is one, in place of the table's."""
        return self if allow_known is None else replace(self, allow_known=allow_known)


def read_project(start: Path | None = None, *, engine: str | None = None) -> Project:
    """The first table at or above `start`, or else in the checkout that `engine` names."""
    for path in _candidates(start, engine):
        if (table := _table_in(path)) is not None:
            with located(str(path), read_text(path)):
                return _project_from(table, path.parent)
    return Project()


def project_file(engine: str | None) -> Path:
    """Where to write: the file that has the table, or else the nearest one, or else a new one."""
    paths = list(_candidates(None, engine))
    with_table = [path for path in paths if _table_in(path) is not None]
    return (*with_table, *_candidates(None, None), Path("pyproject.toml").absolute())[0]


def with_entry(path: Path, entry: Entry) -> str:
    """The file's text with one more entry in `known`, and all else as it was."""
    text = read_text(path) if path.exists() else ""
    parse_toml(text, str(path))
    document = tomlkit.parse(text)
    values = {key: value for key, value in msgspec.to_builtins(entry).items() if value}
    values = {key: values[key] for key in ("name", "reason", "witness") if key in values} | values
    try:
        tools = document.setdefault("tool", tomlkit.table(is_super_table=True))
        known = tools.setdefault("slotsim", tomlkit.table()).setdefault("known", tomlkit.aot())
        known.append(values)
        parse_toml(changed := tomlkit.dumps(document), str(path))
    except (AttributeError, ValueError, SlotsimError):
        raise SlotsimError(
            f"cannot add to {path}. Give it a [tool.slotsim] table of its own."
        ) from None
    return changed


def _candidates(start: Path | None, engine: str | None) -> Iterator[Path]:
    """An engine may keep its pyproject.toml in `python/`, and have commands typed one level up."""
    checkout = os.path.expanduser(engine or "")  # noqa: PTH111 (Path's own raises for a wrong user)
    starts = [start] if start else rootdir.starts()
    starts += [Path(checkout)] * os.path.isdir(checkout)  # noqa: PTH112
    for first in map(Path.absolute, starts):
        for folder in (first, *first.parents):
            inner = (
                folder / each
                for record in registry.records()
                for each in record.checkout_folders
                if (folder / each / record.package).is_dir()
            )
            yield from filter(Path.is_file, (each / "pyproject.toml" for each in (folder, *inner)))
            if (folder / ".git").exists():
                break


def _table_in(path: Path) -> Any:
    text = read_text(path)
    tools = parse_toml(text, str(path)).get("tool") if "slotsim" in text else None
    return tools.get("slotsim") if isinstance(tools, dict) else None


def _project_from(table: Any, folder: Path) -> Project:
    place = ("tool", "slotsim")
    if not isinstance(table, dict):
        raise ScenarioError("[tool.slotsim] must be a table.", place)
    values: dict[str, Any] = {}
    for written, value in table.items():
        key = written.replace("-", "_")
        here = (*place, key)
        if key not in _KEYS:
            advice = suggest(key, _KEYS)
            raise ScenarioError(f"unknown key {written!r} in [tool.slotsim]. {advice}", here)
        if key == "allow_known":
            if not isinstance(value, bool):
                raise ScenarioError(f"{key} must be true or false.", here)
            values[key] = value
        elif not isinstance(value, list):
            raise ScenarioError(f"{key} must be a list.", here)
        else:
            entries = enumerate(value)
            values[key] = tuple(_entry(key, each, (*here, at), folder) for at, each in entries)
    known = values.pop("known", ())
    faults = tuple(each for each in known if isinstance(each, KnownFault))
    names = [fault.name for fault in faults]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ScenarioError(f"two known faults are named {twice[0]}.", (*place, "known"))
    return Project(
        known=tuple(each for each in known if isinstance(each, Keys)), faults=faults, **values
    )


def _entry(key: str, entry: Any, place: Place, folder: Path) -> Any:
    if key == "known":
        return entry_from(entry, place, folder)
    if key == "accepted_mutants":
        accepted = record_from(Accepted, entry, place, cased=True)
        if not accepted.reason.strip():
            raise ScenarioError("an accepted mutant needs a reason.", place)
        return accepted
    if not isinstance(entry, str) or ":" not in entry:
        raise ScenarioError('write a plugin as "module:function" or "file.py:function".', place)
    return str(folder / entry) if entry.rpartition(":")[0].endswith(".py") else entry
