"""What differs between versions of vLLM, read from the one that is imported."""

import ast
import contextlib
import dataclasses
import functools
import inspect
import re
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


@functools.cache
def calls_first(file: str, function: str, first: str, second: str) -> bool:
    """Whether that function of a worker's file calls one method before the other."""
    text = (FOLDER / file).read_text(encoding="utf-8") if says(file, f"{first}(") else ""
    body = re.sub("#.*", "", text).partition(f"def {function}(")[2]
    before, is_called, _ = body.partition(f".{second}(")
    return bool(is_called) and f".{first}(" in before


def attributes_set_by(method: Callable[..., object]) -> tuple[set[str], dict[str, object]]:
    """All their names, and the values of those that its outermost statements set to a literal."""
    tree: Any = ast.parse(f"if True:\n{inspect.getsource(method)}")
    function, names, literals = tree.body[0].body[0], set(), {}
    for node in ast.walk(function):
        match node:
            case ast.Assign([ast.Attribute(ast.Name("self"), name)], value) | ast.AnnAssign(
                ast.Attribute(ast.Name("self"), name), _, ast.expr() as value
            ):
                names.add(name)
                with contextlib.suppress(ValueError):
                    if node in function.body:
                        literals[name] = ast.literal_eval(value)
    return names, literals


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
