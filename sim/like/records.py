"""What `--like` made of its file."""

from typing import Any

from msgspec import Struct


class Like(Struct, frozen=True, kw_only=True):
    name: str
    """The file's."""
    model_source: str
    held: dict[str, Any]
    """Keys of `[sim]` and `[config]`, with `--set` on top."""
    engines_own: frozenset[str] = frozenset()
    """Those of them that the file leaves to the engine, and that say no more than that."""
    absent: frozenset[str] = frozenset()
    """The keys that stay at the engine's defaults, so that no search draws them."""
    at_default: dict[str, Any] = {}
    """Those of them that the file does set, to the default. They undo a given scenario's own."""
    scaled: dict[str, Any] = {}
    """The sizes that give way to smaller ones, as the file has them."""
    left_out: dict[str, str] = {}
    """The file's other arguments and variables, each with the reason. No value is kept."""
    notes: tuple[str, ...] = ()
