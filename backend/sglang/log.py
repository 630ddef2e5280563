"""The lines of SGLang's log that its replaced processes would write."""

import logging
import traceback
from typing import Any

from slotsim.backend import engine_log
from slotsim.backend.sglang import source
from slotsim.backend.sglang.frames import is_engine_file


def start(*, replay: bool) -> None:
    engine_log.start("[%(asctime)s] %(message)s", "%Y-%m-%d %H:%M:%S", replay=replay)


def arguments(server_args: Any) -> None:
    """The launcher's line, in the form that the release gives it."""
    if engine_log.is_on():
        resolved = getattr(server_args, "resolved_dict", None)
        logging.getLogger("sglang").info("server_args=%r", resolved() if resolved else server_args)


def crash(error: BaseException) -> None:
    """The line that the scheduler's process writes as it dies."""
    if engine_log.is_on():
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if is_engine_file(frame.filename)]
        logger = source.module("managers.scheduler").logger
        logger.error("Scheduler hit an exception: %s", "".join(report.format()))
