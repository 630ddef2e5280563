"""Start a round after each edit, and end one that an edit has overtaken."""

import contextlib
import functools
import os
import signal
import tempfile
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import NamedTuple, NoReturn

from slotsim.errors import SlotsimError
from slotsim.sim.watch.places import Places, changes
from slotsim.sim.workers import nursery
from slotsim.sim.workers.nursery import PLAIN, Nursery

_GRACE_S = 20
"""How long a round has after Ctrl-C to report what it has found."""
_NAMED_FILES = 3


class Subject(NamedTuple):
    places: Places
    backends: Collection[str]
    """Those whose libraries are to be kept warm."""


class Round(NamedTuple):
    """What the command knows of the watch that it runs under."""

    last_failures: Sequence[str]
    """The scenarios' names."""
    tell_failures: Callable[[Sequence[str]], None]


def watch(
    command: Callable[[Round], None],
    module: str,
    subject: Callable[[], Subject],
    *,
    stdout: int,
    say: Callable[[str], None],
) -> NoReturn:
    """Until Ctrl-C. `command` pickles, and `module` has it. `subject` is asked for each round."""
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    now = subject()
    with (
        tempfile.TemporaryDirectory(prefix="slotsim-", ignore_cleanup_errors=True) as scratch,
        contextlib.closing(_Rounds(command, module, Path(scratch), stdout)) as rounds,
    ):
        while True:
            # The watch begins before the round reads anything, so no edit falls between the two.
            with contextlib.closing(_begun(now.places)) as edits:
                changed = rounds.run(now, edits, say)
                if changed:
                    say("That run was stopped, since its code has changed.")
                else:
                    say("Waiting for an edit. Ctrl-C stops.")
                    changed = next(filter(None, edits))
            say(f"changed: {_named(changed)}")
            with contextlib.suppress(SlotsimError):  # The round will say what is wrong.
                now = subject()


def _begun(places: Places) -> Generator[list[Path], None, None]:
    edits = changes(places)
    next(edits)
    return edits


class _Rounds:
    def __init__(
        self, command: Callable[[Round], None], module: str, scratch: Path, stdout: int
    ) -> None:
        self._command, self._module = command, module
        self._scratch, self._stdout = scratch, stdout
        self._nurseries: dict[str, Nursery] = {}
        self._failures: Sequence[str] = ()

    def run(
        self, subject: Subject, edits: Iterator[list[Path]], say: Callable[[str], None]
    ) -> list[Path]:
        """One round. Gives the files whose change has cut it short."""
        try:
            self._warm(subject)
            names = list(self._nurseries)
            work = functools.partial(_play, self._command, self._failures, names)
            pid, pipe = nursery.fork(self._nurseries[PLAIN].door, work)
        except SlotsimError as error:
            say(f"Nothing was run: {error}")
            return []
        try:
            for each in self._nurseries.values():
                send_handle(pipe, each.door.fileno(), pid)
            while self._goes_on(pipe):
                if changed := next(edits):
                    return changed
            return []
        except KeyboardInterrupt:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGINT)
            self._goes_on(pipe, _GRACE_S)
            raise
        finally:
            for each in self._nurseries.values():
                each.kill_children()
            pipe.close()

    def close(self) -> None:
        while self._nurseries:
            self._nurseries.popitem()[1].close()

    def _warm(self, subject: Subject) -> None:
        for name in [name for name, each in self._nurseries.items() if not each.is_fresh]:
            self._nurseries.pop(name).close()
        for name in {PLAIN, *subject.backends} - self._nurseries.keys():
            self._nurseries[name] = Nursery(
                name,
                self._module,
                edited=list(subject.places.trees),
                scratch=self._scratch,
                stdout=self._stdout if name == PLAIN else 2,
            )
        for each in self._nurseries.values():
            each.wait()

    def _goes_on(self, pipe: Connection, wait_s: float = 0) -> bool:
        try:
            while pipe.poll(wait_s):
                self._failures = pipe.recv()
        except (EOFError, OSError):
            return False
        return True


def _play(
    command: Callable[[Round], None], failures: Sequence[str], names: list[str], pipe: Connection
) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    nursery.doors.update({name: Connection(recv_handle(pipe)) for name in names})
    os.dup(pipe.fileno())  # The round has ended when its process has, with all that it prints.
    command(Round(failures, pipe.send))


def _named(paths: Sequence[Path]) -> str:
    names = [str(path).removeprefix(f"{Path.cwd()}/") for path in paths[:_NAMED_FILES]]
    rest = len(paths) - len(names)
    return ", ".join(names) + (f" and {rest:,} more" if rest else "")
