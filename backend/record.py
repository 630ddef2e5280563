"""All that slotsim knows of an engine before it is imported. Each engine exports one record.

A record is light: importing it imports neither the engine nor torch.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from slotsim.backend.coverage.give_backs import GiveBacks
from slotsim.backend.protocol import Loader
from slotsim.scenarios.generate.geometry import Geometry
from slotsim.scenarios.logs.dialect import Dialect

if TYPE_CHECKING:
    from slotsim.backend.live.serving import Serving

BROAD_LINES = 3000


class EngineRecord(Struct, frozen=True, kw_only=True):
    name: str
    """What `--backend` takes."""
    title: str
    """What reports call it."""
    load: Loader
    """Imports the engine, from the folder of the version that is under test."""
    warm: Callable[[], None] | None = None
    """Imports the libraries that `load` needs on a CPU, and none of the engine. `--watch` keeps a
    process that has done so, and forks it to load each version."""
    patches_process: bool = False
    """Loading it changes the process for good, so it is loaded only in a worker."""
    has_tensors: bool = False
    """It honours `--device`, and gives `Engine.syncs` for `--check sync`."""
    takes_plugins: bool = False
    runs_per_job: int = 8
    """How many runs a worker is given at a time. Slower engines take fewer."""

    package: str = ""
    """The top-level package that has the engine's source."""
    entry: str = ""
    """A file that every version has, from the package's own folder down."""
    ownership: tuple[str, ...] = ("",)
    """How the paths start of the modules that schedule, allocate, cache or transfer."""
    give_backs: GiveBacks = GiveBacks()
    """Which of their statements measure a search's reach."""
    broad_lines: int = BROAD_LINES
    """Two releases differ by more lines of those modules than this, and few pull requests do."""
    checkout_folders: tuple[str, ...] = ()
    """Where a checkout has the package and its pyproject.toml, if not at its top."""
    distribution: str = ""
    """Its name on PyPI. Without one nothing is fetched, since its package's may be another's."""
    unfetched: tuple[str, ...] = ()
    """How the names end of a wheel's files that no run reads, such as compiled kernels."""
    releases: tuple[str, ...] = ()
    """The published ones that are tested, oldest first. With any, `--engine` picks a version."""

    pools: tuple[str, ...] = ()
    """All the names that its census can have, so that a slip in a `known` entry is noticed."""
    settings: Mapping[str, Any] = {}
    """The keys of `[config]` that a scenario may set, each with its type."""
    withheld: frozenset[str] = frozenset()
    """Every other argument of the published releases."""
    advice: Mapping[str, str] = {}
    """What to tell a user who gives a key or an event's option that it lacks."""
    unlisted: Literal["refused", "numbers", "words"] = "refused"
    """What any other key may be, such as a fork's own: a number or a switch, or a word as well."""
    geometry: Geometry = Geometry()
    has_own_strategies: bool = False
    """It lacks some of what `slotsim.strategies` draws for all, so they ask it what it has."""

    dialect: Dialect | None = None
    serving: "Callable[[], Serving] | None" = None
    """Imports what `slotsim confirm` needs to launch its whole server and talk to it."""
    faults: Path | None = None
    """The list of the published releases' faults, each with its witness."""
    corpus: Path | None = None
    """The starting corpus, which a search replays."""
    specimens_fixed_in: Mapping[str, str] = {}
    """The specimens that published releases had, each with the first release that is green."""

    def is_in(self, folder: Path) -> bool:
        """Whether this is the folder that holds a version of the package."""
        return bool(self.package) and (folder / (self.entry or self.package)).exists()
