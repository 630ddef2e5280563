"""Which models, ranks and sizes a search draws for each engine, and how they shrink."""

import collections

import pytest

import slotsim
from slotsim.backend.builtin.record import REFERENCE
from slotsim.backend.sglang.record import RECORD
from slotsim.backend.shared.defaults import slots_per_request, state_count
from slotsim.scenarios.generate.configs import draw_settings, with_drawn_core
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import Model, Sim
from slotsim.scenarios.simpler import PASSES, size_of
from slotsim.scenarios.validate import SIM_KEYS, scenario_from

ONE = {"events": [{"do": "submit", "id": "a", "prompt": "42*70", "generate": 3}]}


def space_of(record, absent=(), **held):
    keys = frozenset({*record.settings, *SIM_KEYS}) - set(absent)
    cores = ("python", "rust") if record is RECORD else ("python",)
    return Space(geometry=record.geometry, keys=keys, tree_cores=cores, held=held)


def drawn(space, count=300):
    return [draw_settings(seeded(0, run), space) for run in range(count)]


def test_sglang_gets_every_model_both_sizings_ranks_and_mostly_the_rust_core():
    draws = drawn(space_of(RECORD))
    assert {sim.model for sim, _ in draws} == set(Model.__args__)
    assert sum(sim.tree_core == "rust" for sim, _ in draws) > len(draws) / 2
    kinds = collections.Counter((key, type(c[key])) for _, c in draws for key in c)
    for key in ("max_running_requests", "max_mamba_cache_size"):
        assert min(kinds[key, str], kinds[key, int]) > 20
    assert min(kinds["tp_size", int], kinds["dcp_size", int]) > 10
    assert all(
        RECORD.geometry.go_together({"model": s.model, **c}) for s, c in draws if "dcp_size" in c
    )


@pytest.mark.parametrize("model", Model.__args__)
def test_a_variation_gets_either_core_unless_its_settings_rule_one_out(model):
    def cores(**config):
        scenario = Scenario(events=(), sim=Sim(model=model), config=config)
        redrawn = (with_drawn_core(seeded(0, run), space_of(RECORD), scenario) for run in range(20))
        return {each.sim.tree_core for each in redrawn}

    assert cores() == {"python", "rust"}
    assert cores(disable_radix_cache=True) == {"python"}


def test_the_built_in_engine_gets_only_what_every_backend_has():
    draws = drawn(space_of(REFERENCE))
    assert {sim.model for sim, _ in draws} == {"mamba", "swa", "full"}
    assert not any(type(config["max_running_requests"]) is str for _, config in draws)


@pytest.mark.parametrize(
    ("held", "models"),
    [
        ({"dcp_size": 2}, {"mamba", "full", "mla", "mla+mamba"}),
        ({"mamba_radix_cache_strategy": "no_buffer"}, {"mamba", "mla+mamba"}),
        ({"sliding_window": 8, "mamba_track_interval": 64}, {"swa+mamba"}),
    ],
)
def test_the_model_suits_what_is_held(held, models):
    assert {sim.model for sim, _ in drawn(space_of(RECORD, **held))} == models


@pytest.mark.parametrize(
    "held", [{"max_mamba_cache_size": "auto"}, {"mamba_full_memory_ratio": 0.1}]
)
def test_states_by_ratio_serve_at_least_one_request(held):
    for sim, config in drawn(space_of(RECORD, **held), 100):
        full = RECORD.geometry.complete(sim, config)
        assert config["max_mamba_cache_size"] == "auto"
        assert state_count(full) >= slots_per_request(sim, full)


@pytest.mark.parametrize(("needed", "model"), [("swa", "swa"), ("mamba", "mamba")])
def test_shrinking_leaves_only_the_part_of_the_model_that_matters(needed, model):
    config = {"tp_size": 4, "max_running_requests": "auto", "mamba_full_memory_ratio": 0.5}
    case = scenario_from(ONE | {"sim": {"model": "swa+mamba"}, "config": config})
    space = space_of(RECORD)

    def smaller():
        candidates = (each for simplify in PASSES for each in simplify(case, space))
        failing = (each for each in candidates if each.events and needed in each.sim.pools)
        return next((each for each in failing if size_of(each) < size_of(case)), None)

    while found := smaller():
        case = found
    assert case.sim.model == model
    assert case.config.keys() <= {"max_running_requests", "max_mamba_cache_size"}
    assert "auto" not in case.config.values()


def test_the_built_in_engine_runs_a_kind_or_refuses_it():
    for model, plain in (("mla", "full"), ("mla+mamba", "mamba")):
        ran = slotsim.run(ONE, settings={"model": model, "max_running_requests": "auto"})
        assert ran.outputs == slotsim.run(ONE, settings={"model": plain}).outputs != {}
    with pytest.raises(slotsim.SlotsimError, match="both a window and states"):
        slotsim.run(ONE, settings={"model": "swa+mamba"})
