"""One side of `checking.py`. It runs under this slotsim and under the first release alike.

For each line of JSON on its input it runs a scenario, and prints the processor time that it took.
"""

import contextlib
import importlib.util
import json
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from slotsim.backend.protocol import Engine, Target
from slotsim.errors import SlotsimError
from slotsim.invariants.census import Census
from slotsim.invariants.checker import Checker
from slotsim.scenarios.settings import Sim
from slotsim.scenarios.validate import scenario_from
from slotsim.sim.runner import execute

_CHECKS_IN_A_STEP = ("note_insert", "note_eviction", "after_step", "_forget_ended")
"""The SGLang adapter's work for the census and for SGLang's check of its tree."""
_SWITCHES = {"own_checks": False, "races": False}
LIMIT_S = 30
"""A run is cut off once it has spent so long outside the engine."""


class CutOff(Exception):
    pass


class Meter:
    """Processor time in the engine's build, and in its steps but for the checks in those."""

    def __init__(self) -> None:
        self.build_s = self.engine_s = self._started = 0.0

    def start(self) -> None:
        self._started = time.thread_time()

    def figures(self) -> dict[str, float]:
        run_s = time.thread_time() - self._started - self.build_s
        return {"run_s": run_s, "own_s": run_s - self.engine_s}

    def timed(self, function: Callable[..., Any], sign: int) -> Callable[..., Any]:
        def measured(*arguments: Any) -> Any:
            started = time.thread_time()
            if sign > 0 and started - self._started - self.engine_s > LIMIT_S:
                raise CutOff
            try:
                return function(*arguments)
            finally:
                self.engine_s += sign * (time.thread_time() - started)

        return measured

    def around(self, engine: Engine, *, has_census: bool) -> Engine:
        def build(scenario: Any, *, record: bool) -> Any:
            started = time.thread_time()
            backend = engine.build(scenario, record=record)
            self.build_s += time.thread_time() - started
            for server in getattr(backend, "servers", {"": backend}).values():
                server.step = self.timed(server.step, 1)
                if not has_census:
                    server.census = lambda: Census([])
            return backend

        return Engine(build, engine.features)


@contextlib.contextmanager
def checks_replaced(by: Callable[[Callable[..., Any]], Callable[..., Any]]) -> Iterator[None]:
    modules = [each for name, each in sys.modules.items() if ".backend.sglang." in name]
    classes = {each for module in modules for each in vars(module).values() if type(each) is type}
    with contextlib.ExitStack() as patches:
        for kind in classes:
            for name in vars(kind).keys() & _CHECKS_IN_A_STEP:
                patches.enter_context(mock.patch.object(kind, name, by(getattr(kind, name))))
        yield


def measure(engine: Engine, file: dict[str, Any], mode: str) -> dict[str, float]:
    """`mode` is `checked`, `no census` or `unchecked`, which also has no races or own checks."""
    if mode == "unchecked":
        off = {key: value for key, value in _SWITCHES.items() if key in Sim.__struct_fields__}
        file = {**file, "sim": file.get("sim", {}) | off}
    scenario = scenario_from(file)
    meter = Meter()
    with contextlib.ExitStack() as patches:
        if mode == "checked":
            patches.enter_context(checks_replaced(lambda real: meter.timed(real, -1)))
        else:
            patches.enter_context(checks_replaced(lambda _: lambda *_: None))
            for name in ("check_census", "check_output"):
                patches.enter_context(mock.patch.object(Checker, name, lambda *_, **__: []))
        # A run with an observer is read in full, which here is not at all.
        observers = [] if mode == "checked" else [lambda _: None]
        timed = meter.around(engine, has_census=mode == "checked")
        meter.start()
        try:
            result = execute(scenario, timed, observers=observers)
        except CutOff:
            return meter.figures()
        return {} if result.findings else {"steps": result.steps, **meter.figures()}


def main(backend: str, release: str) -> None:
    # The first release has this function in `targets`.
    name = "loading" if importlib.util.find_spec("slotsim.backend.loading") else "targets"
    engine = importlib.import_module(f"slotsim.backend.{name}").load(
        Target(backend=backend, engine=release or None)
    )
    for line in sys.stdin:
        try:
            figures = measure(engine, *json.loads(line))
        except SlotsimError:
            figures = {}
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
