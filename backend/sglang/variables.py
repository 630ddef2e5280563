"""SGLang sets some of its variables as it resolves its arguments, and a server does that once.

A process here builds many engines, and none may inherit what was set for an earlier one.
"""

import contextlib
import os
from collections.abc import Iterator

from slotsim.backend.sglang import source

_earlier: dict[str, str | None] = {}


@contextlib.contextmanager
def remembering_changes() -> Iterator[None]:
    before = dict(os.environ)
    try:
        yield
    finally:
        changed = {name for name, _ in before.items() ^ os.environ.items()}
        _earlier.update({name: before.get(name) for name in changed})


def undo_changes() -> None:
    """Through SGLang's own setters, since it caches what it has read."""
    envs = source.find("environ:envs")
    while _earlier:
        name, value = _earlier.popitem()
        if not hasattr(envs, name):
            continue
        if value is None:
            getattr(envs, name).clear()
        else:
            getattr(envs, name).set(value)
