"""The arguments that few servers set are drawn too, by a fresh scenario and by a variation."""

import re

import pytest
from msgspec.structs import replace

from slotsim.backend.protocol import Target
from slotsim.backend.registry import record_named
from slotsim.scenarios.generate.configs import with_drawn_tuning
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import CONFIG_TYPES, HOST_CACHE, Sim
from slotsim.scenarios.sides import split_key
from slotsim.scenarios.validate import SIM_KEYS
from slotsim.sim.search.plan import space_for
from slotsim.sim.workers.kept import workers_for

UNDRAWN = {
    "sglang": "abort_on_priority_when_disabled|speculative_num_steps|swa_prefix_tails",
    "vllm": "|".join([*CONFIG_TYPES, HOST_CACHE, "hicache_ratio", "context_length"])
    + "|disable_radix_cache|.*speculative_.*",
}
"""Those of vLLM are other names for arguments that are drawn."""


def space_of(name):
    newest = Target(backend=name, engine=record_named(name).releases[-1])
    return space_for(workers_for(newest), Space())


@pytest.mark.parametrize("name", [pytest.param(n, marks=getattr(pytest.mark, n)) for n in UNDRAWN])
def test_a_search_draws_every_argument_but_those_that_the_manual_names(name):
    space = space_of(name)
    drawn = (draw_scenario(seeded(0, run), space) for run in range(1000))
    left = space.keys - {split_key(key)[1] for each in drawn for key in each.config} - {*SIM_KEYS}
    assert [key for key in left if not re.fullmatch(UNDRAWN[name], key)] == []


@pytest.mark.vllm
def test_vllms_step_keeps_room_for_a_mamba_block():
    def limits(space, model, **config):
        scenario = Scenario(events=(), sim=Sim(model=model), config=config)
        tuned = (with_drawn_tuning(seeded(0, run), space, scenario) for run in range(100))
        return {each.config.get("max_num_scheduled_tokens") for each in tuned}

    space, sizes = space_of("vllm"), {"page_size": 8, "max_num_batched_tokens": 8}
    assert (limits(space, "full", **sizes), limits(space, "mamba", **sizes)) == ({None, 6}, {None})


@pytest.mark.sglang
def test_none_is_drawn_that_is_absent_or_that_one_of_two_servers_has():
    def drawn_keys(space, config):
        scenario = Scenario(events=(), sim=Sim(disaggregated=True), config=config)
        tuned = (with_drawn_tuning(seeded(0, run), space, scenario) for run in range(200))
        return {key for each in tuned for key in each.config}

    space, key = space_of("sglang"), "min_free_slots_delay"
    assert key in drawn_keys(space, {})
    assert key not in drawn_keys(space, {f"decode.{key}": 3})
    assert key not in drawn_keys(replace(space, keys=space.keys - {key}), {})
