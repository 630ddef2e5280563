"""Read a server's log: which pool is off, in which direction, and under what configuration."""

import itertools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from slotsim.errors import SlotsimError
from slotsim.scenarios.logs.dialect import Dialect
from slotsim.scenarios.logs.pairs import as_one
from slotsim.scenarios.logs.reading import Reading
from slotsim.scenarios.logs.stream import blocks

__all__ = ["Reading", "read_log", "read_logs", "read_stream"]

_HEAD_BLOCKS = 16
"""A build or an installation may print a megabyte before the engine says a word."""


def read_logs(
    paths: Sequence[str], dialects: Sequence[Dialect], *, boot: int | None = None
) -> Reading:
    """One server's file, or a prefill and a decode server's. `boot` is for the first."""
    if list(paths).count("-") > 1:
        raise SlotsimError("only one file can come from standard input.")
    first, *others = paths
    readings = [read_log(path, dialects) for path in others]
    return as_one([read_log(first, dialects, boot=boot), *readings])


def read_log(path: str | Path, dialects: Sequence[Dialect], *, boot: int | None = None) -> Reading:
    """Read the file at `path`, or standard input for `-`. Boots are numbered from 1."""
    try:
        if str(path) == "-":
            return read_stream(sys.stdin.buffer, "standard input", dialects, boot=boot)
        # By its descriptor, so that what it holds decides how it is unpacked, and not its name.
        with os.fdopen(os.open(path, os.O_RDONLY), "rb") as file:
            return read_stream(file, str(path), dialects, boot=boot)
    except OSError as error:
        raise SlotsimError(f"cannot read {path}: {error.strerror}.") from None


def read_stream(
    file: IO[bytes], name: str, dialects: Sequence[Dialect], *, boot: int | None = None
) -> Reading:
    """The dialect that is surest reads it, and of several the first."""
    notes: list[str] = []
    rest = blocks(file, name, notes)
    head = list(itertools.islice(rest, _HEAD_BLOCKS))
    start = b"".join(head)
    dialect = max(dialects, key=lambda each: each.recognises(start))
    boots = dialect.read(itertools.chain(head, rest), notes)
    if not boots:
        raise SlotsimError(
            f"{name} is empty. Give the server's output, with its standard error, or its command."
        )
    if boot is not None and not 1 <= boot <= len(boots):
        raise SlotsimError(f"{name} has no boot {boot}. Choose from 1 to {len(boots)}.")
    latest = max(
        range(len(boots)), key=lambda at: (boots[at].faulty, boots[at].sighting.repeats > 0, at)
    )
    chosen = latest if boot is None else boot - 1
    return Reading(
        name=name, engine=dialect.title, boots=tuple(boots), chosen=chosen, notes=tuple(notes)
    )
