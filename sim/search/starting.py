"""An engine's starting corpus: a few scenarios that reach what a long search did.

`benchmarks/corpus/build.py` writes it. A campaign replays it between its own draws.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from slotsim.errors import SlotsimError
from slotsim.files import read_text
from slotsim.scenarios.generate.scenarios import fitted
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.reader import located
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import Config, Sim
from slotsim.scenarios.validate import scenario_from
from slotsim.sim.gate.comparison import ChangedLine
from slotsim.sim.search.corpus import Corpus
from slotsim.sim.search.plan import Plan

_LIMIT_BYTES = 1 << 26
MOST_URGENT = 120
"""Later ones add about one branch each, which is too little to keep a search from its own draws."""
_LAID_OVER = {"races", "fail_on_risks", "idle_check", "own_checks", "compare_cores", "tree_core"}
"""These say how a scenario is run or judged, so any scenario can take them."""


class Shipped(Struct, frozen=True):
    release: str
    runs: int
    """How long the search was."""
    functions: dict[str, dict[str, list[int]]]
    """By file and function: the few scenarios that together take all its branches that any does."""
    scenarios: list[dict[str, Any]]
    """Those with the most new branches for their cost come first."""


def read_shipped(path: Path) -> tuple[Shipped, list[Scenario]]:
    try:
        shipped = msgspec.json.decode(read_text(path, limit_bytes=_LIMIT_BYTES), type=Shipped)
    except msgspec.MsgspecError as error:
        raise SlotsimError(f"{path} is damaged ({error}). --no-corpus goes without.") from None
    with located(str(path), ""):
        return shipped, [scenario_from(each) for each in shipped.scenarios]


def start_with(
    corpus: Corpus, path: Path, plan: Plan, space: Space, changed: Sequence[ChangedLine]
) -> None:
    """Give the campaign its shard's share of what suits it, nearest to the changed lines first."""
    shipped, scenarios = read_shipped(path)
    nearness = _nearness(shipped, changed)
    order = sorted(range(len(scenarios)), key=lambda index: -nearness[index])
    usable = [(index, each) for index in order if (each := _suited(scenarios[index], space))]
    part, parts = plan.shard
    own = [pair for pair in usable[part - 1 :: parts] if pair[1] not in corpus.opening]
    corpus.starting = [scenario for _, scenario in own]
    near_count = sum(not changed or nearness[index] > 0 for index, _ in own)
    corpus.urgent_count = min(near_count, MOST_URGENT)


def _nearness(shipped: Shipped, changed: Sequence[ChangedLine]) -> Counter[int]:
    """Each changed line is shared among those that cover its function, or else its file."""
    nearness: Counter[int] = Counter()
    for (file, function), lines in Counter((each.file, each.function) for each in changed).items():
        covers = shipped.functions.get(file, {})
        indices = covers.get(function) or {index for each in covers.values() for index in each}
        nearness.update(dict.fromkeys(indices, 1 + 1000 * lines // max(len(indices), 1)))
    return nearness


def _suited(scenario: Scenario, space: Space) -> Scenario | None:
    """Its sizes and its traffic were drawn for its own settings, so no held one may differ."""
    laid_over = {key: value for key, value in space.held.items() if key in _LAID_OVER}
    own, held = fitted(scenario, replace(space, held=laid_over)), fitted(scenario, space)
    if own is None or held is None or _settings_of(own, space) != _settings_of(held, space):
        return None
    has = {"model", "latency_ms", *space.keys, *space.held} - space.absent
    if not has.issuperset(msgspec.to_builtins(held.sim)):
        return None  # It is about a feature that the engine, or the imitated server, lacks.
    started, starts = (space.geometry.starts_with(one.sim, one.config) for one in (scenario, held))
    return None if started and not starts else held


def _settings_of(scenario: Scenario, space: Space) -> tuple[Sim, Config]:
    config = space.geometry.complete(scenario.sim, scenario.config)
    return scenario.sim, {key: value for key, value in config.items() if value is not False}
