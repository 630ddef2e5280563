"""The one error that slotsim raises, and helpers that make its messages useful."""

import difflib
import importlib.util
import os
import traceback
from collections.abc import Iterable


class SlotsimError(Exception):
    """Bad input, or a job that slotsim could not do. It is never the engine's fault."""


class ScenarioError(SlotsimError):
    """Something wrong at one place in a scenario. Whoever knows the file adds its line.

    `place` is the way there, such as `("config", "page_size")` or `("events", 3, "exit")`.
    """

    def __init__(self, message: str, place: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.place = place


class ConfigRefused(ScenarioError):
    """The engine will not start with this configuration, so a search draws another."""


class Unsupported(ScenarioError):
    """This backend or release lacks a key or an event that the scenario needs."""


class Uncheckable(Unsupported):
    """The engine takes the scenario, but slotsim cannot follow it there. No search may skip it."""


class MissingExtra(SlotsimError):
    """An optional dependency is absent."""


def internal_error(error: BaseException) -> SlotsimError:
    """Any error as ours. Backends report an engine's errors, so one that escapes is no finding."""
    if isinstance(error, SlotsimError):
        return error
    frame = traceback.extract_tb(error.__traceback__)[-1]
    details = "".join(traceback.format_exception(error)) if os.environ.get("SLOTSIM_DEBUG") else ""
    return SlotsimError(
        f"slotsim or its backend failed, which is not a finding: {type(error).__name__}: {error} "
        f"at {frame.filename}:{frame.lineno}. "
        + (f"\n{details}" if details else "Set SLOTSIM_DEBUG=1 for the traceback.")
    )


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    names = sorted(choices)
    nearest = difflib.get_close_matches(word, names, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    if not names:
        return "There is none to choose from."
    return f"Choose from {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse `purpose` with a remedy unless the modules of an optional extra are installed."""
    missing = [name for name in modules if importlib.util.find_spec(name) is None]
    if missing:
        raise MissingExtra(
            f"{purpose} needs {', '.join(missing)}: "
            f"run pip install '.[{extra}]' in slotsim's checkout."
        )


def import_error(title: str, error: Exception, advice: str) -> SlotsimError:
    """An engine did not import. The advice is about versions, so a syntax error gets none."""
    start = f"cannot import this {title}"
    if isinstance(error, SyntaxError):
        return SlotsimError(f"{start}: SyntaxError: {error.msg} ({error.filename}:{error.lineno}).")
    where = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{where.filename}:{where.lineno}"
    return SlotsimError(f"{start}: {type(error).__name__}: {error} ({place}). {advice}")
