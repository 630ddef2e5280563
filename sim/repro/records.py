"""What `repro` gives back."""

from msgspec import Struct
from msgspec.structs import replace

from slotsim.backend import registry
from slotsim.backend.protocol import Target
from slotsim.scenarios.logs import Reading
from slotsim.sim.repro.setting import Setting
from slotsim.sim.search.campaign import Campaign, Discovery, joined


class Clue(Struct, frozen=True):
    weight: int
    """Above 0 it speaks for the candidate, and below 0 against."""
    words: str


class Reproduction(Discovery, kw_only=True):
    """A discovery that has the log's symptom."""

    target: Target
    """Where it ran, with any fault that was planted."""
    at_log_sizes: Discovery | None = None
    """The same cause at the log's own sizes, or None if it did not show there."""
    clues: tuple[Clue, ...] = ()


class Repro(Struct, frozen=True, kw_only=True):
    reading: Reading
    target: Target
    setting: Setting
    campaigns: dict[str | None, Campaign]
    """By the fault that was planted, which is None on a user's engine."""
    reproductions: tuple[Reproduction, ...]
    """The likeliest first."""

    @property
    def among_known_faults(self) -> bool:
        return self.target.backend in registry.BUILT_IN

    @property
    def campaign(self) -> Campaign:
        """All the searches as one, whose discoveries are the reproductions."""
        whole = joined(list(self.campaigns.values()))
        return replace(whole, target=self.target, discoveries=list(self.reproductions))
