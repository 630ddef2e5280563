"""What differs between versions of vLLM, read from the one that is imported."""

import dataclasses
import functools
import inspect
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import vllm
from vllm.engine.arg_utils import EngineArgs

from slotsim.errors import Uncheckable

VERSION = str(vllm.__version__)
NAME = f"vLLM {VERSION}"
FOLDER = Path(vllm.__path__[0])
ARGUMENTS = {field.name: field.default for field in dataclasses.fields(EngineArgs)}


def is_engine_file(filename: str) -> bool:
    return filename.startswith(f"{FOLDER}/")


@functools.cache
def takes(function: Callable[..., object], parameter: str) -> bool:
    return parameter in inspect.signature(function).parameters


@functools.cache
def says(file: str, words: str) -> bool:
    """For the worker's files, which need a GPU to be imported."""
    return (FOLDER / file).is_file() and words in (FOLDER / file).read_text(encoding="utf-8")


def either(owner: object, *names: str) -> Any:
    """An attribute that releases have named differently, newest first."""
    return getattr(owner, next((name for name in names if hasattr(owner, name)), names[0]))


def unknown_layout(error: BaseException) -> Uncheckable:
    """The adapter's own error, which is never reported as the engine's."""
    where = traceback.extract_tb(error.__traceback__)[-1]
    return Uncheckable(
        f"{NAME} has a layout that slotsim does not know: {type(error).__name__}: {error} "
        f"({Path(where.filename).name}:{where.lineno})."
    )
