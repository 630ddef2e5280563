"""The lines of vLLM's log that its replaced processes would write."""

import logging
import os
import traceback
from typing import Any

from slotsim.backend import engine_log
from slotsim.backend.vllm import source

_LOGGER = logging.getLogger("vllm")


def start(*, replay: bool) -> None:
    line = "%(levelname)s %(asctime)s [%(filename)s:%(lineno)d] %(message)s"
    engine_log.start(f"(EngineCore pid={os.getpid()}) {line}", "%m-%d %H:%M:%S", replay=replay)


def arguments(given: dict[str, Any]) -> None:
    """The launcher's line."""
    if engine_log.is_on():
        shown = {key: value for key, value in given.items() if not isinstance(value, type)}
        _LOGGER.info("non-default args: %s", shown)


def crash(error: BaseException) -> None:
    """The lines that the core's process writes as it dies."""
    if engine_log.is_on():
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [each for each in report.stack if source.is_engine_file(each.filename)]
        _LOGGER.error("EngineCore encountered a fatal error.")
        for line in "".join(report.format()).splitlines():
            _LOGGER.error("%s", line)
