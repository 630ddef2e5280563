"""What a worker does for the search: see which changed code runs, and run with some undone."""

import contextlib
import functools
import os
import sys
from collections.abc import Collection, Sequence
from types import FrameType
from typing import Any

from msgspec import Struct

from slotsim.backend.protocol import Engine
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.mutation import swap
from slotsim.sim.mutation.records import Swap
from slotsim.sim.results import Moment, Result
from slotsim.sim.runner import execute
from slotsim.sim.unlogged import unlogged


class Reach(Struct):
    """Of the changed files, by path."""

    modules: dict[str, str] = {}
    steps: dict[str, dict[int, int]] = {}
    """For each line that ran, the last step in which it did."""


def reach_of(paths: Collection[str], scenario: Scenario, engine: Engine) -> Reach:
    reach, real_path, step = Reach(), functools.cache(os.path.realpath), 1

    def see_step(moment: Moment) -> None:
        nonlocal step
        step = moment.number + 1

    def see_call(frame: FrameType, event: str, _: object) -> Any:
        if (path := real_path(frame.f_code.co_filename)) not in paths:
            return None
        reach.modules.setdefault(path, frame.f_globals.get("__name__", ""))
        steps = reach.steps.setdefault(path, {})

        def see_line(frame: FrameType, event: str, _: object) -> Any:
            steps[frame.f_lineno] = step
            return see_line

        return see_line

    other = sys.gettrace()
    with unlogged():
        execute(scenario, engine)  # What runs only once in a process must not depend on the worker.
        sys.settrace(see_call)
        try:
            execute(scenario, engine, observers=[see_step])
        finally:
            sys.settrace(other)
    return reach


def run_undone(swaps: Sequence[Swap], scenario: Scenario, engine: Engine) -> Result | str | None:
    """Its result, or what went wrong. None if live functions cannot take this code."""
    with contextlib.ExitStack() as stack, unlogged():
        try:
            stack.enter_context(swap.in_force(swaps, probed=False))
        except (swap.NeedsImport, SyntaxError):
            return None
        # Its objects' last words are no more the user's concern than its crashes.
        stack.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
        sys.unraisablehook = lambda _: None
        try:
            return execute(scenario, engine)
        except (Exception, SystemExit) as error:  # A version that is half undone may do anything.
            return f"{type(error).__name__}: {error}"
