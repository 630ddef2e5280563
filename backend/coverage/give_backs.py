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
    """If given, only those in a branch whose test has this text."""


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
        for lack in self.lacks:
            is_named = any(f"{function}.".startswith(f"{each}.") for each in lack.functions)
            is_in = file.endswith(f"/{lack.file}") and (is_named or not lack.functions)
            if is_in and lack.under in guards:
                return lack.feature
        return None
