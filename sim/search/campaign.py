"""What a search has done so far."""

from typing import Literal

from msgspec import Struct

from slotsim.backend.protocol import Info, Target
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.results import Finding, Result
from slotsim.sim.search.corpus import Corpus

INTERRUPTED = 130
"""The exit code that a shell gives for Ctrl-C."""


class Discovery(Struct, kw_only=True):
    """One cause, and the plainest scenario that has shown it."""

    finding: Finding
    scenario: Scenario
    result: Result
    """The run of that scenario, with whatever else broke in the same step."""
    standing: Literal["new", "known", "other"] = "new"
    """`known` is listed in `[tool.slotsim]`, and `other` is not what the search was asked for."""
    path: str | None = None
    run: int = 0
    found_after_s: float = 0.0
    hits: int = 1
    shrunk: bool = False
    """Shrinking ran until nothing more could go."""

    @property
    def intricacy(self) -> tuple[bool, int, int]:
        """Two bugs can share a cause, and the one that needs fewer features hurts more servers."""
        config = self.scenario.config
        features = sum(bool(config[key]) for key in config if key.startswith(("enable_", "spec")))
        return self.finding.injected, features, len(self.scenario.events)

    @property
    def hangs(self) -> bool:
        return self.finding.kind == "stall" and self.finding.station is None


class Trouble(Struct, frozen=True):
    """A scenario on which slotsim itself failed. It is not a finding, and not a pass."""

    message: str
    path: str | None


class Campaign(Struct, kw_only=True):
    target: Target
    seed: int
    situations: tuple[str, ...]
    """All that this engine can report, reached or not."""
    info: Info | None = None
    tree_cores: list[str] = []
    unchecked: list[str] = []
    runs: int = 0
    resumed_runs: int = 0
    steps: int = 0
    seconds: float = 0.0
    digest: str = ""
    reached: dict[str, int] = {}
    """In how many runs each situation came about."""
    refused_runs: int = 0
    last_refusal: str = ""
    repeated_runs: int = 0
    """Runs that were made twice and gave the same digest."""
    discoveries: list[Discovery] = []
    troubles: list[Trouble] = []
    interrupted: bool = False
    corpus: Corpus

    @property
    def new(self) -> list[Discovery]:
        return [discovery for discovery in self.discoveries if discovery.standing == "new"]

    @property
    def exit_code(self) -> int:
        if self.new:
            return 1
        return INTERRUPTED if self.interrupted else 2 if self.troubles else 0

    @property
    def never_reached(self) -> list[str]:
        return [situation for situation in self.situations if situation not in self.reached]
