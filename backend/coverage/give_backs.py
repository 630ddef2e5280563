"""Which statements of an engine give a slot or a lock back, and which of them no run can reach."""

import re

from msgspec import Struct


class Lack(Struct, frozen=True):
    """Some give-backs that only a feature which slotsim lacks would run."""

    feature: str
    """In words that follow "behind"."""
    file: str
    """The end of its path."""
    functions: tuple[str, ...] = ()
    """Functions or classes, by their dotted names. With none, it is the whole file."""
    under: str = ""
    """If given, only those under a guard with this text: `if TEST`, `unless TEST` for an `else`, or
    `if STATEMENT raises` for the handler of a `try` that starts so."""

    def covers(self, file: str, function: str, guards: str) -> bool:
        is_named = any(f"{function}.".startswith(f"{each}.") for each in self.functions)
        is_in = file.endswith(f"/{self.file}") and (is_named or not self.functions)
        return is_in and self.under in guards


class GiveBacks(Struct, frozen=True, kw_only=True):
    """A statement counts if it only calls a name like `free`, `release` or `dec_lock_ref`."""

    other_calls: str = "^$"
    """A pattern for such names that give something else back."""
    other_files: str = "^$"
    """A pattern for the paths of ownership code whose give-backs are of something else."""
    lacks: tuple[Lack, ...] = ()

    def counts(self, file: str, call: str) -> bool:
        return not (re.search(self.other_calls, call) or re.search(self.other_files, file))

    def feature_behind(self, file: str, function: str, guards: str) -> str | None:
        return next((one.feature for one in self.lacks if one.covers(file, function, guards)), None)
