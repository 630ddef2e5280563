"""What a search has done so far."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from slotsim.backend.probes import Statement
from slotsim.backend.protocol import Info, Target
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.sides import split_key
from slotsim.sim.gate.comparison import Comparison
from slotsim.sim.novelty.listing import Listing
from slotsim.sim.reach.records import Reach
from slotsim.sim.results import Finding, Result, joined_digest
from slotsim.sim.search.corpus import Corpus
from slotsim.sim.workers.protocol import Workers

INTERRUPTED = 130
"""The exit code that a shell gives for Ctrl-C."""


Standing = Literal["new", "known", "inherited", "other", "unjudged"]
"""A list excuses a `known` one, the base has an `inherited` one, and `other` was not asked for.

An `unjudged` one waits for `Oracle.settle`, which takes long.
"""


class Symptom(Struct, frozen=True):
    """Another way in which a discovery's cause has shown."""

    finding: Finding
    path: str | None


class Discovery(Struct, kw_only=True):
    """One cause, and the plainest scenario that has shown it."""

    finding: Finding
    scenario: Scenario
    result: Result
    """The run of that scenario, with whatever else broke in the same step."""
    standing: Standing = "new"
    why: str = ""
    """With a base: what was seen there."""
    is_hidden: bool = False
    """It is known only by a four-key entry, which would cover a new bug as well."""
    path: str | None = None
    why_unsaved: str = ""
    """Its file could not be written, so a report has to hold the scenario."""
    run: int = 0
    found_after_s: float = 0.0
    hits: int = 1
    shrunk: bool = False
    """Shrinking ran until nothing more could go."""
    lookalikes: "dict[str, Discovery]" = {}
    """Runs that failed alike by other routes, one for each route. Some may be another bug."""
    put_off: "list[Discovery]" = []
    """While it is unjudged: every other run that failed alike, since any one may be new."""
    symptoms: list[Symptom] = []

    @property
    def intricacy(self) -> tuple[bool, int, int]:
        """Two bugs can share a cause, and the one that needs fewer features hurts more servers."""
        config = self.scenario.config
        switches = (key for key in config if split_key(key)[1].startswith(("enable_", "spec")))
        features = sum(bool(config[key]) for key in switches) + 2 * self.scenario.sim.disaggregated
        return self.finding.injected, features, len(self.scenario.events)

    @property
    def hangs(self) -> bool:
        return self.finding.kind == "stall" and self.finding.station is None


class Trouble(Struct):
    """A scenario on which slotsim itself failed. It is not a finding, and not a pass."""

    message: str
    path: str | None = None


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
    why_unsaved: str = ""
    """Its state could not be written, so it cannot resume from here."""
    interrupted: bool = False
    ended_at_a_finding: bool = False
    """It was not asked to keep going."""
    replayed_runs: int = 0
    """Runs of scenarios that earlier campaigns had kept."""
    corpus_runs: int = 0
    """Runs of the engine's starting corpus."""
    refused_replays: int = 0
    """They were kept under other settings or for another engine, and say nothing of this one."""
    blocked_runs: int = 0
    """Runs that ended at an old fault or a risk before any request was served."""
    rejected_runs: int = 0
    """Clean runs in which every request was answered with an error."""
    risky_runs: int = 0
    """Runs that ended at a risk that the engine accepts."""
    first_risk: Finding | None = None
    comparison: Comparison | None = None
    ran: set[Statement] = set()
    branches: set[int] = set()
    """The points of the engine's ownership code that any run has hit."""
    reach: Reach | None = None
    """Those as lines and give-backs. `fuzz` fills it in for its report."""
    newly_refused: int = 0
    """Configurations that the change would not start with, and the base would."""
    newly_refused_models: dict[str, str] = {}
    """Their kinds of model, each with the first refusal's words."""
    models: set[str] = set()
    """The kinds of model that have run."""
    listing: Listing = Listing()
    corpus: Corpus

    @property
    def changed(self) -> frozenset[Statement]:
        """The statements that differ from the base, and the decisions of its new terms."""
        if self.comparison is None:
            return frozenset()
        deciding = (term.deciding for term in self.comparison.terms)
        return frozenset((*(line.statement for line in self.comparison.lines), *deciding))

    @property
    def new(self) -> list[Discovery]:
        return self.having("new")

    def having(self, standing: Standing) -> list[Discovery]:
        return [discovery for discovery in self.discoveries if discovery.standing == standing]

    @property
    def lost_models(self) -> dict[str, str]:
        """The kinds of model that the base starts with, and the change never did."""
        refused = self.newly_refused_models
        return {model: refused[model] for model in sorted(refused.keys() - self.models)}

    @property
    def is_empty(self) -> bool:
        """It found nothing new, but most runs, or all on one model, tested next to nothing."""
        wasted = self.refused_runs - self.refused_replays + self.blocked_runs + self.rejected_runs
        is_wasted = 2 * wasted > self.runs - self.refused_replays
        return not self.new and (is_wasted or bool(self.lost_models))

    @property
    def exit_code(self) -> int:
        if self.new:
            return 1
        has_errors = self.troubles or self.is_empty or self.why_unsaved
        return INTERRUPTED if self.interrupted else 2 if has_errors else 0

    @property
    def never_reached(self) -> list[str]:
        return [situation for situation in self.situations if situation not in self.reached]


def new_campaign(workers: Workers, seed: int, comparison: Comparison | None = None) -> Campaign:
    return Campaign(
        target=replace(workers.target, files=()),
        seed=seed,
        situations=tuple(sorted(workers.features.situations)),
        comparison=comparison,
        corpus=Corpus(),
    )


def joined(parts: Sequence[Campaign]) -> Campaign:
    """Several campaigns, one after the other, as one."""
    totals = ("runs", "steps", "seconds")
    counts = ("refused_runs", "rejected_runs", "repeated_runs", "risky_runs")
    return replace(
        parts[0],
        **{name: sum(getattr(part, name) for part in parts) for name in (*totals, *counts)},
        digest=joined_digest(part.digest for part in parts),
        reached=dict(sum((Counter(part.reached) for part in parts), Counter[str]())),
        branches={number for part in parts for number in part.branches},
        tree_cores=sorted({core for part in parts for core in part.tree_cores}),
        unchecked=sorted({blind for part in parts for blind in part.unchecked}),
        first_risk=next((part.first_risk for part in parts if part.first_risk), None),
        last_refusal=max(part.last_refusal for part in parts),
        discoveries=[discovery for part in parts for discovery in part.discoveries],
        troubles=[trouble for part in parts for trouble in part.troubles],
        interrupted=parts[-1].interrupted,
    )
