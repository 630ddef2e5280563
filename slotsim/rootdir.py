"""Where the pytest session that is running has its project. The plugin sets it, `api` reads it."""

from pathlib import Path
from typing import NamedTuple


class Session(NamedTuple):
    rootdir: Path
    started_in: Path


SESSIONS: list[Session] = []
"""A test may run pytest in its own process, so the innermost is last."""


def starts() -> list[Path]:
    """Where to look for `[tool.slotsim]`. A folder that a test has moved to comes first."""
    here = Path.cwd()
    if not SESSIONS:
        return [here]
    rootdir, started_in = SESSIONS[-1]
    is_within = here.is_relative_to(rootdir)
    return [here, rootdir] if is_within or here != started_in else [rootdir, here]
