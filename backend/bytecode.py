"""Compile an engine's source once, whatever PYTHONDONTWRITEBYTECODE says, and never in a checkout.

Python trusts a .pyc whose source has the same size and was changed in the same second. A checkout
is being edited, so its bytecode is filed in the cache under a hash of the text instead. That
cannot be stale, and every other checkout with the same file finds it too.
"""

import _imp
import contextlib
import hashlib
import marshal
import sys
from importlib import machinery
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from types import CodeType

from slotsim.backend.releases import cache_root


def keep_for(folder: Path, *, is_ours: bool = False) -> None:
    """For all that is imported from this folder from now on. Ours is one in slotsim's cache."""

    def hook(path: str) -> machinery.FileFinder:
        place = Path(path)
        if not (place.is_relative_to(folder) and place.is_dir()):
            raise ImportError(path)
        return machinery.FileFinder(
            path,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (_BesideSource if is_ours else ByText, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )

    sys.path_hooks.insert(0, hook)
    sys.path_importer_cache.pop(str(folder), None)


class _BesideSource(machinery.SourceFileLoader):
    def get_code(self, name: str) -> CodeType | None:
        asked, sys.dont_write_bytecode = sys.dont_write_bytecode, False
        try:
            return super().get_code(name)
        finally:
            sys.dont_write_bytecode = asked


class ByText(machinery.SourceFileLoader):
    def get_code(self, name: str) -> CodeType:
        text = self.get_data(self.path)
        key = hashlib.sha256(MAGIC_NUMBER + bytes([sys.flags.optimize]) + text).hexdigest()
        kept = str(cache_root() / "bytecode" / key[:2] / key[2:32])
        code: CodeType
        with contextlib.suppress(OSError, EOFError, ValueError, TypeError):
            code = marshal.loads(self.get_data(kept))
            _imp._fix_co_filename(code, self.path)  # As importlib does for a .pyc that has moved.
            return code
        code = self.source_to_code(text, self.path)
        self.set_data(kept, marshal.dumps(code))  # It is atomic, and gives up on a read-only disk.
        return code
