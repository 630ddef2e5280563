"""What an engine's record says about its logs."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from slotsim.scenarios.logs.models import Served
from slotsim.scenarios.logs.reading import Boot
from slotsim.scenarios.settings import Config, Model


class Launched(Struct, frozen=True, kw_only=True):
    """What follows from a launch without being one of its arguments."""

    values: Config = {}
    """Keys of `[sim]` and `[config]`, which win over the arguments."""
    drawn: frozenset[str] = frozenset()
    """Keys that it switches on with a value too large to keep."""
    used: frozenset[str] = frozenset()
    """The arguments and variables that these come from."""
    notes: tuple[str, ...] = ()


class Dialect(Struct, frozen=True, kw_only=True):
    title: str
    """The engine's name, for reports."""
    read: Callable[[Iterable[bytes], list[str]], list[Boot]]
    """The boots in blocks of UTF-8, or none if they are blank. It may add notes to the list."""
    recognises: Callable[[bytes], bool] = lambda _: False
    """Whether a log that starts with this block is this engine's."""
    settings: Callable[[Boot, Model | None], Config] = lambda boot, _: boot.config
    """A boot's arguments as keys of `[config]`, for a run on this kind of model."""
    unscalable: tuple[str, ...] = ()
    """Keys whose values from production would only get in the way of a small run."""
    agreed: frozenset[str] = frozenset()
    """Keys that a prefill and a decode server must have alike."""
    model_words: tuple[str, ...] = ()
    """The keys of `Boot.words` that name the model. The first may be its folder."""
    launched: Callable[[Boot, Served], Launched] = lambda *_: Launched()
    why_left_out: Callable[[str], str | None] = lambda _: None
    """Why a scenario cannot have this argument or variable, in words for `--like`."""
