"""`--watch`: the command line runs itself again, as a round."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, NoReturn

import typer

from slotsim.backend import registry
from slotsim.backend.protocol import Target
from slotsim.cli.shared.engine_flags import EngineFlags, GateFlags
from slotsim.cli.shared.outputs import Outputs
from slotsim.errors import SlotsimError
from slotsim.reports.console import note
from slotsim.sim.project import project_file
from slotsim.sim.watch import rounds
from slotsim.sim.watch.places import SCENARIOS, Places
from slotsim.sim.watch.rounds import Round, Subject

Watch = Annotated[
    bool, typer.Option("--watch", help="Run again after each edit, the last failures first.")
]

_round: list[Round] = []
"""Has one in a round's process, and none in any other."""


def is_a_round() -> bool:
    return bool(_round)


def last_failures() -> Sequence[str]:
    return _round[0].last_failures if _round else ()


def tell_failures(names: Iterable[str]) -> None:
    for each in _round:
        each.tell_failures(list(names))


def watch(
    engine: EngineFlags,
    gate: GateFlags,
    outputs: Outputs,
    *,
    inputs: Sequence[str],
    targets: Callable[[EngineFlags], Iterable[Target]],
) -> NoReturn:
    """`inputs` are the files and folders that the command reads, beside the engine."""
    if "-" in inputs:
        raise SlotsimError("--watch cannot read standard input again. Name a file.")

    def subject() -> Subject:
        written = (outputs.junit, outputs.html, outputs.pytest)
        places, backends = Places(outputs=set(filter(None, written))), set()
        for name in (*inputs, str(project_file(engine.choice.engine))):
            places.add(name, SCENARIOS)
        for target in set(targets(engine.afresh())):
            places.add_code(target)
            if gate.base and os.path.isdir(base := os.path.expanduser(gate.base)):  # noqa: PTH111, PTH112
                places.add(base)
            if registry.record_of(target).warm and target.device == "cpu":
                backends.add(target.backend)
        return Subject(places, backends)

    outputs.stdout.flush()
    command = functools.partial(_play, sys.argv[1:])
    rounds.watch(command, __name__, subject, stdout=outputs.stdout.fileno(), say=note)


def _play(arguments: list[str], current: Round) -> None:
    from slotsim.cli import main

    _round.append(current)
    sys.argv[1:] = arguments
    with contextlib.suppress(KeyboardInterrupt):
        main()
