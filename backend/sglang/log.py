"""SGLang is silent, unless SLOTSIM_ENGINE_LOG names a file for a server's usual log."""

import logging
import os
import traceback
from typing import Any

from slotsim.backend.protocol import LOG_VARIABLE
from slotsim.backend.sglang import source
from slotsim.backend.sglang.frames import is_engine_file
from slotsim.errors import SlotsimError


def is_on() -> bool:
    return logging.root.manager.disable == logging.NOTSET


def start(*, replay: bool) -> None:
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
            format="[%(asctime)s] %(message)s",
            datefmt="%Y-%m-%d %H:%M:%S",
            force=True,
        )
    except OSError as error:
        raise SlotsimError(f"{LOG_VARIABLE}: cannot write {path}: {error.strerror}.") from None


def arguments(server_args: Any) -> None:
    """The launcher's line, in the form that the release gives it."""
    if is_on():
        resolved = getattr(server_args, "resolved_dict", None)
        logging.getLogger("sglang").info("server_args=%r", resolved() if resolved else server_args)


def crash(error: BaseException) -> None:
    """The line that the scheduler's process writes as it dies."""
    if is_on():
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if is_engine_file(frame.filename)]
        logger = source.module("managers.scheduler").logger
        logger.error("Scheduler hit an exception: %s", "".join(report.format()))
