"""A project's own `[tool.slotsim]` table, from the nearest pyproject.toml."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from slotsim.errors import ScenarioError, suggest
from slotsim.files import read_text
from slotsim.scenarios.reader import located, parse_toml
from slotsim.scenarios.scenario import Kind, Station
from slotsim.scenarios.validate import record_from
from slotsim.sim.results import Finding, leading


class Known(Struct, frozen=True, kw_only=True):
    """A finding that should not fail CI. It names no line, so that it outlives edits."""

    kind: Kind
    station: Station | None = None
    function: str | None = None
    pool: str | None = None
    reason: str = ""

    def covers(self, finding: Finding) -> bool:
        return (
            self.kind == finding.kind
            and self.station in (None, finding.station)
            and self.function in (None, finding.function)
            and self.pool in (None, finding.pool or "none")
        )


class Accepted(Struct, frozen=True, kw_only=True):
    """A mutant that survives because it changes nothing."""

    function: str
    change: str
    reason: str


class Project(Struct, frozen=True, kw_only=True):
    known: tuple[Known, ...] = ()
    accepted_mutants: tuple[Accepted, ...] = ()
    plugins: tuple[str, ...] = ()

    def knows(self, finding: Finding) -> bool:
        return any(known.covers(finding) for known in self.known)

    def excuses(self, findings: Sequence[Finding]) -> bool:
        """Whether a run that ended with these findings has shown nothing new."""
        return all(self.knows(finding) for finding in leading(findings))


def read_project(start: Path | None = None) -> Project:
    """The table in the nearest pyproject.toml that has one, at or above `start`."""
    start = (start or Path.cwd()).absolute()
    for folder in (start, *start.parents):
        path = folder / "pyproject.toml"
        text = read_text(path) if path.is_file() else ""
        if "slotsim" in text:
            tools = parse_toml(text, str(path)).get("tool")
            if isinstance(tools, dict) and "slotsim" in tools:
                with located(str(path), text):
                    return _project_from(tools["slotsim"], folder)
        if (folder / ".git").exists():
            break
    return Project()


def _project_from(table: Any, folder: Path) -> Project:
    place = ("tool", "slotsim")
    if not isinstance(table, dict):
        raise ScenarioError("[tool.slotsim] must be a table.", place)
    values: dict[str, Any] = {}
    for written, entries in table.items():
        key = written.replace("-", "_")
        here = (*place, key)
        if key not in Project.__struct_fields__:
            advice = suggest(key, Project.__struct_fields__)
            raise ScenarioError(f"unknown key {written!r} in [tool.slotsim]. {advice}", here)
        if not isinstance(entries, list):
            raise ScenarioError(f"{key} must be a list.", here)
        values[key] = tuple(
            _entry(key, entry, (*here, index), folder) for index, entry in enumerate(entries)
        )
    return Project(**values)


def _entry(key: str, entry: Any, place: tuple[str | int, ...], folder: Path) -> Any:
    if key == "known":
        return record_from(Known, entry, place, cased=True)
    if key == "accepted_mutants":
        accepted = record_from(Accepted, entry, place, cased=True)
        if not accepted.reason.strip():
            raise ScenarioError("an accepted mutant needs a reason.", place)
        return accepted
    if not isinstance(entry, str) or ":" not in entry:
        raise ScenarioError('write a plugin as "module:function" or "file.py:function".', place)
    return str(folder / entry) if entry.rpartition(":")[0].endswith(".py") else entry
