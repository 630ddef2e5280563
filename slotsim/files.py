"""Read users' text files however they were saved, and write ours whole or not at all."""

import json
import os
import stat
from pathlib import Path
from typing import Any

from boltons.fileutils import atomic_save

from slotsim.errors import SlotsimError

STANDARD_INPUT = "standard input"
"""What a report calls the file `-`."""


def encoding_of(data: bytes) -> str:
    """UTF-8, -16 or -32, by a byte order mark or else by the zeros around the first character."""
    # A log that was rotated while it was being written starts with a run of zeros.
    return json.detect_encoding(data if any(data[:4]) else b"")


def decode(data: bytes, name: str, errors: str = "strict") -> str:
    """The text, without its byte order mark and with plain line ends."""
    try:
        text = data.decode(encoding_of(data), errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SlotsimError(f"{name}, line {line}: this is not UTF-8. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, *, limit_bytes: int = 64 << 20, errors: str = "strict") -> str:
    """The text of a user's file."""
    try:
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise SlotsimError(f"cannot read {path}: {error.strerror}.") from None
    if len(data) > limit_bytes:
        raise SlotsimError(f"{path} is larger than the limit of {limit_bytes >> 20} MiB.")
    return decode(data, str(path), errors)


def check_writable(path: Path) -> None:
    """Refuse an output file before the work that would fill it."""
    try:
        is_folder = stat.S_ISDIR(path.stat().st_mode)
    except (FileNotFoundError, NotADirectoryError):
        is_folder = False
    except OSError as error:
        raise SlotsimError(f"cannot write {path}: {error.strerror}.") from None
    if is_folder:
        raise SlotsimError(f"cannot write {path}: it is a folder. Name a file.")
    folder = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
    if not folder.is_dir():
        raise SlotsimError(f"cannot write {path}: {folder} is not a folder.")
    if not path.exists() and not os.access(folder, os.W_OK):
        raise SlotsimError(f"cannot write {path}: {folder} is read-only.")


def write_text(path: Path, text: str) -> None:
    """Replace `path` in one move, so that a kill leaves the old file or the new one."""
    data = text.encode("utf-8", "replace")
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # A pipe or /dev/stdout must not be replaced.
            return
        destination = path.resolve()
        destination.parent.mkdir(parents=True, exist_ok=True)
        draft = f".{destination.name}.{os.getpid()}.tmp"
        saver: Any = atomic_save(str(destination), part_file=draft, overwrite_part=True)
        try:
            with saver as file:
                file.write(data)
        finally:
            destination.with_name(draft).unlink(missing_ok=True)  # A failed flush leaves it.
    except OSError as error:
        raise SlotsimError(f"cannot write {path}: {error.strerror}.") from None
