"""An engine is silent, unless SLOTSIM_ENGINE_LOG names a file for a server's usual log."""

import logging
import os

from slotsim.backend.protocol import LOG_VARIABLE
from slotsim.errors import SlotsimError


def is_on() -> bool:
    return logging.root.manager.disable == logging.NOTSET


def start(line: str, date: str, *, replay: bool) -> None:
    """Call before each build. Each run appends one boot, and its replay for blame none."""
    path = os.environ.get(LOG_VARIABLE)
    if not path or replay:
        logging.disable(logging.CRITICAL)
        return
    logging.disable(logging.NOTSET)
    try:
        logging.basicConfig(
            filename=path,
            encoding="utf-8",
            level=logging.INFO,
            format=line,
            datefmt=date,
            force=True,
        )
    except OSError as error:
        raise SlotsimError(f"{LOG_VARIABLE}: cannot write {path}: {error.strerror}.") from None
