"""Draw a scenario's `[sim]` and `[config]`: the engine's geometry first, and then what is ours."""

from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.settings import Config, Sim
from slotsim.scenarios.validate import SIM_KEYS


def draw_settings(dice: Dice, space: Space) -> tuple[Sim, Config]:
    draft = Draft(dice, space.held, space.keys, space.favoured, space.events)
    space.geometry.draw(draft)
    draft.choose("tree_core", ("python", "python", *space.tree_cores))
    ours = {key: value for key, value in draft.values.items() if key in SIM_KEYS}
    return Sim(**ours), {key: value for key, value in draft.values.items() if key not in ours}
