"""Declare a flag, and let a command take a group of flags as one argument."""

import contextlib
import dataclasses
import functools
import inspect
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from slotsim.errors import SlotsimError

_LIKE_A_FLAG = re.compile(r"--?[A-Za-z][\w-]*(=.*)?")


def option(flag: str, metavar: str, words: str, **more: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=words, show_default=False, **more)


def text_option(flag: str, metavar: str, words: str, **more: Any) -> Any:
    return option(flag, metavar, words, parser=functools.partial(_value, flag, metavar), **more)


def path_option(flag: str, metavar: str, words: str) -> Any:
    def parse(typed: str) -> Path:
        if not typed or (metavar == "FILE" and typed.endswith("/")):
            raise SlotsimError(f"{flag} needs its {metavar}, and {typed!r} names none.")
        # A shell leaves the ~ of --flag=~/file alone. Path's own method raises for a wrong user.
        path = os.path.expanduser(_value(flag, metavar, typed))  # noqa: PTH111
        if re.match(r"~[^/]*/", path):
            raise SlotsimError(f"{flag} {typed}: there is no such user.")
        return Path(path)

    return option(flag, metavar, words, parser=parse)


def seconds_option(flag: str, words: str) -> Any:
    def check(value: float | None) -> float | None:
        if value is not None and not 0 <= value < 10**8:
            raise SlotsimError(f"{flag} cannot be {value:g}. Give a number of seconds.")
        return value

    return option(flag, "SECONDS", words, callback=check)


def _value(flag: str, metavar: str, typed: str) -> str:
    """A flag whose value was forgotten takes the next word, even if that is a flag."""
    if _LIKE_A_FLAG.fullmatch(typed):
        raise SlotsimError(f"{flag} needs its {metavar}, but the next word is the flag {typed}.")
    return typed


def command(*, without: tuple[str, ...] = ()) -> Callable[[Callable[..., None]], Any]:
    """Make a command of a function. An argument that is a dataclass stands for its flags.

    The fields named in `without` keep their defaults. Whatever the function prints goes to standard
    error, since it may run a user's code: only `Outputs` knows the real standard output.
    """

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        groups: dict[str, tuple[Any, list[inspect.Parameter]]] = {}
        flat: list[inspect.Parameter] = []
        for name, parameter in inspect.signature(function).parameters.items():
            if dataclasses.is_dataclass(group := parameter.annotation):
                fields = inspect.signature(group).parameters.values()  # type: ignore[arg-type]
                flags = [each for each in fields if get_origin(each.annotation) is Annotated]
                groups[name] = group, [each for each in flags if each.name not in without]
                flat += groups[name][1]
            else:
                flat.append(parameter)

        def call(**values: Any) -> None:
            for name, (group, flags) in groups.items():
                values[name] = group(**{each.name: values.pop(each.name) for each in flags})
            with contextlib.redirect_stdout(sys.stderr):
                function(**values)

        call.__doc__ = function.__doc__
        call.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [each.replace(kind=each.KEYWORD_ONLY) for each in flat]
        )
        return call

    return decorate
