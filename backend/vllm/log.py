"""vLLM is silent, unless SLOTSIM_ENGINE_LOG names a file for a server's usual log."""

import logging
import os
import traceback
from typing import Any

from slotsim.backend.protocol import LOG_VARIABLE
from slotsim.backend.vllm import source
from slotsim.errors import SlotsimError

_LOGGER = logging.getLogger("vllm")


def is_on() -> bool:
    return logging.root.manager.disable == logging.NOTSET


def start(*, replay: bool) -> None:
    """Call before each build. Each run appends one boot, and its replay for blame none."""
    path = os.environ.get(LOG_VARIABLE)
    if not path or replay:
        logging.disable(logging.CRITICAL)
        return
    logging.disable(logging.NOTSET)
    process = f"(EngineCore pid={os.getpid()})"
    try:
        logging.basicConfig(
            filename=path,
            encoding="utf-8",
            level=logging.INFO,
            format=f"{process} %(levelname)s %(asctime)s [%(filename)s:%(lineno)d] %(message)s",
            datefmt="%m-%d %H:%M:%S",
            force=True,
        )
    except OSError as error:
        raise SlotsimError(f"{LOG_VARIABLE}: cannot write {path}: {error.strerror}.") from None


def arguments(given: dict[str, Any]) -> None:
    """The launcher's line."""
    if is_on():
        shown = {key: value for key, value in given.items() if not isinstance(value, type)}
        _LOGGER.info("non-default args: %s", shown)


def crash(error: BaseException) -> None:
    """The lines that the core's process writes as it dies."""
    if is_on():
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [each for each in report.stack if source.is_engine_file(each.filename)]
        _LOGGER.error("EngineCore encountered a fatal error.")
        for line in "".join(report.format()).splitlines():
            _LOGGER.error("%s", line)
