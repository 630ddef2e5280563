"""What measure.py and side.py tell each other, and what they keep on disk."""

from pathlib import Path

import msgspec
from sifting import Fate, Run
from switches import Fault


class Job(msgspec.Struct, frozen=True, kw_only=True):
    is_first: bool
    catalogue: list[Fault]
    path: str
    """Of the recorded search."""
    seed: int
    limit_s: float
    faults: list[str] = []
    most_tries: int | None = None
    with_corpus: bool = True
    is_real: bool = False
    """Search with the fault on, in place of sifting."""


class Search(msgspec.Struct):
    """A clean search by one version with one seed, and the faults that were tried in its runs."""

    runs: list[Run]
    fates: dict[str, Fate] = {}


def read(path: str | Path) -> Search:
    return msgspec.json.decode(Path(path).read_bytes(), type=Search)


def write(path: str | Path, search: Search) -> None:
    draft = Path(f"{path}.draft")
    draft.write_bytes(msgspec.json.encode(search))
    draft.replace(path)
