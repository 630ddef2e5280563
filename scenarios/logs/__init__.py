"""Read a server's log: which pool is off, in which direction, and under what configuration.

>>> import io
>>> log = io.BytesIO(b"[mamba] total=30, available=11, evictable=18, leaked_mamba_pages={26}")
>>> boot = read_stream(log, "a paste").boot
>>> boot.message.verdict, boot.message.pool, boot.message.delta, boot.leaked_ids
('leak', 'mamba', -1, (26,))
"""

import sys
from pathlib import Path
from typing import IO

from slotsim.errors import SlotsimError
from slotsim.scenarios.logs.reading import Reading
from slotsim.scenarios.logs.scanner import Scanner
from slotsim.scenarios.logs.skim import skimmed
from slotsim.scenarios.logs.stream import blocks

__all__ = ["Reading", "read_log", "read_stream"]


def read_log(path: str | Path, *, boot: int | None = None) -> Reading:
    """Read the file at `path`, or standard input for `-`. Boots are numbered from 1."""
    try:
        if str(path) == "-":
            return read_stream(sys.stdin.buffer, "standard input", boot=boot)
        with Path(path).open("rb") as file:
            return read_stream(file, str(path), boot=boot)
    except OSError as error:
        raise SlotsimError(f"cannot read {path}: {error.strerror}.") from None


def read_stream(file: IO[bytes], name: str, *, boot: int | None = None) -> Reading:
    scanner = Scanner()
    notes: list[str] = []
    empty = True
    for block in skimmed(blocks(file, name, notes)):
        empty = empty and not block.squeezed
        scanner.feed(block)
    if empty:
        raise SlotsimError(f"{name} is empty. Give the server's output, with its standard error.")
    boots = scanner.finish()
    if scanner.skipped_cues:
        notes.append(
            "The log repeats its messages for megabytes. The first and the last were read, and "
            "those between were sampled, so there may be more repeats and boots than are counted."
        )
    if boot is not None and not 1 <= boot <= len(boots):
        raise SlotsimError(f"{name} has no boot {boot}. Choose from 1 to {len(boots)}.")
    latest = max(
        range(len(boots)), key=lambda at: (boots[at].faulty, boots[at].sighting.repeats > 0, at)
    )
    chosen = latest if boot is None else boot - 1
    return Reading(name=name, boots=tuple(boots), chosen=chosen, notes=tuple(notes))
