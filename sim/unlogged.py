"""The engine's log has one boot for each of the user's runs, and none for those that we add."""

import contextlib
import os
from collections.abc import Iterator

from slotsim.backend.protocol import LOG_VARIABLE


@contextlib.contextmanager
def unlogged() -> Iterator[None]:
    path = os.environ.pop(LOG_VARIABLE, None)
    try:
        yield
    finally:
        if path is not None:
            os.environ[LOG_VARIABLE] = path
