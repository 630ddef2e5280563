"""Read users' text files however they were saved, and write ours whole or not at all."""

import codecs
import os
from pathlib import Path

from slotsim.errors import SlotsimError


def decode(data: bytes, name: str) -> str:
    """UTF-8 or UTF-16 text, without its byte order mark and with plain line ends."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    else:
        encoding = "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SlotsimError(f"{name}, line {line}: this is not UTF-8. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, *, limit_bytes: int = 64 << 20) -> str:
    """The text of a user's file."""
    try:
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise SlotsimError(f"cannot read {path}: {error.strerror}.") from None
    if len(data) > limit_bytes:
        raise SlotsimError(f"{path} is larger than the limit of {limit_bytes >> 20} MiB.")
    return decode(data, str(path))


def check_writable(path: Path) -> None:
    """Refuse an output file before the work that would fill it."""
    try:
        is_folder = path.is_dir()
    except OSError as error:
        raise SlotsimError(f"cannot write {path}: {error.strerror}.") from None
    if is_folder:
        raise SlotsimError(f"cannot write {path}: it is a folder. Name a file.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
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
        draft = destination.with_name(f".{destination.name}.{os.getpid()}.tmp")
        try:
            draft.write_bytes(data)
            draft.replace(destination)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise SlotsimError(f"cannot write {path}: {error.strerror}.") from None
