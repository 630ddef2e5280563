"""The entries of a `known` list, a project's own or the one that ships for an engine."""

import difflib
import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from slotsim.backend import registry, targets
from slotsim.backend.edits import Edit
from slotsim.backend.protocol import Info, Target
from slotsim.errors import ScenarioError, SlotsimError
from slotsim.files import read_text
from slotsim.scenarios.reader import parse, parse_toml
from slotsim.scenarios.scenario import Kind, Scenario, Station
from slotsim.scenarios.validate import Place, record_from
from slotsim.sim.results import Finding

_NAME = re.compile(r"\w[\w.-]{0,79}")
"""`known add` makes it the name of a file."""


class Keys(Struct, frozen=True, kw_only=True):
    """An entry with no witness. It covers every finding with these keys, whatever its cause."""

    kind: Kind | tuple[Kind, ...]
    station: Station | None = None
    function: str | None = None
    pool: str | None = None
    reason: str = ""

    def __post_init__(self) -> None:
        if self.function is not None and not self.function.strip("<>").isidentifier():
            raise ValueError(
                f"function cannot be {self.function[:80]!r}. Give its name alone, as findings do"
            )

    def covers(self, finding: Finding) -> bool:
        return (
            finding.kind in ((self.kind,) if isinstance(self.kind, str) else self.kind)
            and self.station in (None, finding.station)
            and self.function in (None, finding.function, finding.formerly)
            and (self.pool is None or self.pool.lower() == (finding.pool or "none").lower())
        )


class Entry(Keys, frozen=True, kw_only=True):
    """An entry with a witness. The keys only say which findings are worth testing."""

    name: str
    witness: str
    """A scenario that shows it, as a path from the list's own folder."""
    needs: tuple[str, ...] = ()
    """Settings and situations that a run must have. `a or b` is met by either."""
    during: tuple[str, ...] = ()
    """Situations that must come about in the failing step itself."""
    cure: tuple[Edit, ...] = ()
    """Edits that make it go away. Those that do not fit an engine are for other releases."""
    releases: tuple[str, ...] = ()
    """For a fault that ships with slotsim: the published releases that have it."""

    @property
    def has_test(self) -> bool:
        """Without one, it is known only by its keys, for as long as its witness fails."""
        return bool(self.cure or self.needs or self.during)

    def __post_init__(self) -> None:
        Keys.__post_init__(self)
        if not _NAME.fullmatch(self.name):
            raise ValueError(
                f"name cannot be {self.name[:80]!r}. Use up to 80 letters, digits and hyphens"
            )


class KnownFault(Struct, frozen=True):
    entry: Entry
    witness: Scenario
    is_published: bool = False
    among: tuple[str, ...] = ()
    """For a published one: all of its engine's releases, those without the fault too."""
    is_vouched_for: bool = False
    """Its witness need not run: it is known to fail, or only other timing lets it pass."""

    @property
    def name(self) -> str:
        return self.entry.name

    def is_expected_on(self, info: Info) -> bool:
        """A version that is no published release is taken for the newest."""
        if not self.among:
            return True
        release = info.version if info.version in self.among else self.among[-1]
        return release in self.entry.releases

    def is_for(self, target: Target) -> bool:
        """A witness says which engine it failed on, and on another it would seem to be fixed.

        One that names none is for the project's own engine, whichever that is.
        """
        backend = targets.implied_backend(self.witness.replay)
        if backend in registry.BUILT_IN:
            return target.backend in registry.BUILT_IN
        return backend == target.backend or (
            not backend and target.backend not in registry.BUILT_IN
        )


def entry_from(table: Any, place: Place, folder: Path) -> Keys | KnownFault:
    if not (isinstance(table, dict) and table.keys() & {"witness", "name"}):
        return record_from(Keys, table, place, cased=True)
    entry = record_from(Entry, table, place, cased=True)
    if not (entry.has_test or entry.function):
        raise ScenarioError(
            f"nothing tells {entry.name} from its look-alikes. Give cure, needs or during.", place
        )
    path = folder / entry.witness
    try:
        return KnownFault(entry, parse(read_text(path), str(path)).scenario)
    except SlotsimError as error:
        raise ScenarioError(f"the witness of {entry.name}: {error}", place) from None


def foreign_pools(entries: Iterable[Keys], target: Target) -> tuple[str, ...]:
    """The pools that entries name and this engine lacks. They may be another engine's."""
    record = registry.record_of(target)
    pools = (*record.pools, "none")
    named = dict.fromkeys(each.pool for each in entries if each.pool is not None and record.pools)
    foreign = tuple(pool for pool in named if pool.lower() not in map(str.lower, pools))
    for pool in foreign:
        if meant := difflib.get_close_matches(pool.lower(), pools, n=1, cutoff=0.75):
            raise SlotsimError(
                f"[tool.slotsim] known: {record.title} has no pool {pool!r}, so that entry would "
                f"never match. Did you mean {meant[0]!r}?"
            )
    return foreign


def published_faults(target: Target) -> tuple[KnownFault, ...]:
    """The faults of the published releases of the target's engine."""
    record = registry.record_of(target)
    return _listed(record.faults, record.releases) if record.faults else ()


@functools.cache
def _listed(path: Path, releases: tuple[str, ...]) -> tuple[KnownFault, ...]:
    return tuple(_read_list(path, releases))


def _read_list(path: Path, releases: tuple[str, ...]) -> Iterator[KnownFault]:
    for index, table in enumerate(parse_toml(read_text(path), str(path))["known"]):
        fault = entry_from(table, ("known", index), path.parent)
        if isinstance(fault, KnownFault):
            yield KnownFault(fault.entry, fault.witness, is_published=True, among=releases)
