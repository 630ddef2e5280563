"""How an engine is launched: what its dialect tells the readers of commands and calls."""

import re
from collections.abc import Callable

from msgspec import Struct

from slotsim.scenarios.logs.arguments import Arguments
from slotsim.scenarios.logs.launch.parser import Parser


class Launcher(Struct, frozen=True, kw_only=True):
    program: re.Pattern[str]
    """The end of what starts a server."""
    call: re.Pattern[str]
    """Up to the bracket of a call that starts one. Its first group is the engine's module."""
    imported: re.Pattern[str]
    """A line that imports what is called."""
    parser: Callable[[], Parser]
    model: str
    """The argument that has the model's path."""
    is_kept: Callable[[str], bool]
    """Whether an argument is about scheduling, caches or parallelism, and no secret."""
    add: Callable[[Arguments, str, str], None]
    """Note an argument, given its name and its value as text."""
    nested: tuple[str, ...] = ()
    """Arguments whose values hold others. `add` gets their text as it stands."""
    respelled: Callable[[list[str]], list[str]] = lambda lines: lines
    """As many lines, with the parser's odd forms as plain flags."""
