"""What an engine's record says of its whole server, for `slotsim confirm`."""

import shlex
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from slotsim.backend.live.client.wire import Wire
from slotsim.scenarios.events import Event
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import Value

ROUND_S = 0.3
"""How long a slowed server sleeps in each round, which is the time that a client has to act."""
_ROUND_MS = 4.0
"""About what a round with a forward takes on the virtual clock."""
_LONGEST_WAIT_S = 60.0


class Launch(Struct, frozen=True, kw_only=True):
    """How a user starts a server with a scenario's settings, on a GPU."""

    commands: tuple[str, ...]
    """Lines for a shell. There are several for a prefill and a decode server."""
    notes: tuple[str, ...]
    """What to put in their variables."""
    url: str
    settings: dict[str, Any]
    """What the server must then report of itself."""
    page_tokens: int
    learns_drafts: bool = False
    """It drafts from the answers that it has given before."""
    negates_priority: bool = False
    """The scenario means that a higher number goes first, and the server a lower one."""
    is_lossy: bool = False
    """A cache hit rounds what it restores, so it may rightly change a token."""


class Boot(Struct, frozen=True, kw_only=True):
    """How to start one on this CPU."""

    module: str
    """It is run in a new process, and reads `job` as one line of JSON from standard input."""
    job: dict[str, Any]
    environment: dict[str, str]


class Booter(Struct, frozen=True, kw_only=True):
    obstacle: Callable[[Scenario], str | None]
    """What the scenario has that a CPU cannot run, if anything."""
    modules: Callable[[Scenario], tuple[str, ...]]
    """Those of the `confirm` extra that its server imports."""
    boot: Callable[[Scenario, Path, int, str], Boot]
    """Takes a scratch folder, a port on loopback and the operator's key."""
    crash: Callable[[str], str | None]
    """The engine's own exception in a log. It raises for one that is not the engine's fault."""


class Serving(Struct, frozen=True, kw_only=True):
    wire: type[Wire]
    launch: Callable[[Scenario], Launch]
    unsendable: Callable[[Event], str | None] = lambda _: None
    """Why no client of this engine can send an event."""
    booter: Booter | None = None


class Expanded(str):
    """A word of our own for the shell to expand, such as `"$MODEL"`. Any other is quoted."""


def real_seconds(virtual_ms: float) -> float:
    """A scenario's time as a slowed server feels it, so that a timeout lasts as many rounds."""
    return round(min(virtual_ms / _ROUND_MS * ROUND_S, _LONGEST_WAIT_S), 2)


def command_line(variables: Mapping[str, object], words: Iterable[str]) -> str:
    settings = [f"{name}={_quoted(value)}" for name, value in variables.items()]
    return " ".join([*settings, *map(_quoted, words)])


def flags_of(arguments: Mapping[str, Value], *, negated: bool = False) -> list[str]:
    """A switch that is off is left out, unless the engine has a `--no-` form of each."""
    words = []
    for key, value in arguments.items():
        name = key.replace("_", "-")
        if value is not False:
            words += [f"--{name}"] if value is True else [f"--{name}", _word(value)]
        elif negated:
            words.append(f"--no-{name}")
    return words


def _word(value: object) -> str:
    """`str` would make a plain word of one that is `Expanded`."""
    return value if isinstance(value, str) else str(value)


def _quoted(value: object) -> str:
    return value if isinstance(value, Expanded) else shlex.quote(str(value))
