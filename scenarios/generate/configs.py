"""Draw a scenario's `[sim]` and `[config]`: the engine's geometry first, and then what is ours."""

from msgspec import to_builtins
from msgspec.structs import replace

from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.generate.servers import is_for_two_servers
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import Config, Sim
from slotsim.scenarios.sides import split_key
from slotsim.scenarios.validate import SIM_KEYS


def draft_in(dice: Dice, space: Space) -> Draft:
    return Draft(dice, space.held, space.keys, space.favoured, space.events, space.is_spare)


def draw_settings(dice: Dice, space: Space) -> tuple[Sim, Config]:
    draft = draft_in(dice, space)
    if any(is_for_two_servers(key, space.geometry) for key in space.held):
        draft.set("disaggregated", lambda: True)
    space.geometry.draw(draft)
    if draft.choose("tree_core", _cores(space)) == "rust" and not draft.values.get("disaggregated"):
        draft.sometimes("compare_cores", 12)  # Such a run costs two.
    ours = {key: value for key, value in draft.values.items() if key in SIM_KEYS}
    return Sim(**ours), {key: value for key, value in draft.values.items() if key not in ours}


def with_drawn_core(dice: Dice, space: Space, scenario: Scenario) -> Scenario:
    """For a variation. Else each core's share of a search would be that of the few it has kept."""
    if len(space.tree_cores) == 1 or "tree_core" in space.held or "tree_core" not in space.keys:
        return scenario
    sim = replace(scenario.sim, tree_core=dice.pick(_cores(space)))
    starts = space.geometry.starts_with(sim, scenario.config)
    return replace(scenario, sim=sim) if starts else scenario


def with_drawn_tuning(dice: Dice, space: Space, scenario: Scenario) -> Scenario:
    had = to_builtins(scenario.sim) | scenario.config
    # A key that one of two servers has is left alone for both.
    draft = draft_in(dice, space).branch(had, without={split_key(key)[1] for key in had})
    space.geometry.tune(draft)
    drawn = {key: value for key, value in draft.values.items() if key not in had}
    return replace(scenario, config=scenario.config | drawn)


def _cores(space: Space) -> tuple[str, ...]:
    """Servers run a compiled core by default, so where there is one it gets most of the runs."""
    return (*space.tree_cores, *space.tree_cores[1:])
