"""Plant edits in the engine that a worker has loaded."""

import importlib
import sys
from pathlib import Path

from slotsim.backend import edits


def planted(changes):
    """An engine imports some modules only when a scenario needs them, and none may have yet."""
    for change in changes:
        module = change.file.removesuffix(".py").replace("/", ".")
        package = sys.modules.get(module.partition(".")[0])
        if package and (Path(package.__path__[0]).parent / change.file).exists():
            importlib.import_module(module)
    swaps = edits.swaps_for(changes)
    assert swaps, f"none of these is in its file exactly once: {changes}"
    return edits.swapped(swaps)
