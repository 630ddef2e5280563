"""Draw a scenario's `[sim]` and `[config]`: the engine's geometry first, and then what is ours."""

from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.settings import Config, Sim
from slotsim.scenarios.validate import SIM_KEYS


def draw_settings(dice: Dice, space: Space) -> tuple[Sim, Config]:
    draft = Draft(dice, space.held, space.keys, space.favoured, space.events)
    space.geometry.draw(draft)
    # Servers run a compiled core by default, so where there is one it gets most of the runs.
    draft.choose("tree_core", (*space.tree_cores, *space.tree_cores[1:]))
    ours = {key: value for key, value in draft.values.items() if key in SIM_KEYS}
    return Sim(**ours), {key: value for key, value in draft.values.items() if key not in ours}
