"""--like and the strategies on vLLM, and which engine a log or a release stands for."""

import pytest
from hypothesis import given, settings
from logs.log_samples import read
from vllm_jobs import vllm_samples as samples

from slotsim import SlotsimError
from slotsim.backend import targets
from slotsim.backend.protocol import Target
from slotsim.backend.variables import Choice
from slotsim.backend.vllm.dialect import DIALECT
from slotsim.backend.vllm.translation import complete
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.scenario import Replay
from slotsim.scenarios.settings import Sim
from slotsim.sim.dispatch import run_with
from slotsim.sim.like.imitate import imitate, space_of
from slotsim.sim.like.server import read_server
from slotsim.sim.repro.writer import choice_for, require_same_engine
from slotsim.sim.search.plan import space_for
from slotsim.sim.workers.kept import workers_for
from slotsim.strategies import scenarios

NEWEST = Target(backend="vllm", engine="0.35.0")
SIZES = {"num_gpu_blocks_override", "max_model_len", "max_num_batched_tokens", "max_num_seqs"}
COMMON = {
    "page_size": 4,
    "disable_overlap_schedule": False,
    "enable_priority_scheduling": True,
    "speculative_algorithm": "NGRAM",
    "speculative_num_draft_tokens": 8,
    "chunked_prefill_size": 32,
}


@pytest.fixture
def like(tmp_path):
    def made(text, **forced):
        (tmp_path / "launch.sh").write_text(text)
        workers = workers_for(NEWEST)
        like = imitate(read_server([str(tmp_path / "launch.sh")], forced), workers)
        space = space_for(workers, space_of(like))
        drawn = [draw_scenario(seeded(0, run), space) for run in range(12)]
        assert all(run_with(workers, each).steps for each in drawn[:2])
        return like, drawn

    return made


@pytest.mark.vllm
@pytest.mark.slow
def test_a_command_s_features_are_held_and_no_other_is_drawn(like):
    made, drawn = like(samples.LAUNCHES["serve"] + " --no-async-scheduling")
    held = samples.LAUNCHED | {"async_scheduling": False}
    assert made.scaled == {"max_num_seqs": held.pop("max_num_seqs")}
    assert "api_key" in made.left_out
    for each in drawn:
        assert {key: each.config[key] for key in each.config.keys() - SIZES} == held
        assert (each.sim.model, each.sim.connector) == ("mamba", None)


@pytest.mark.vllm
@pytest.mark.slow
def test_a_log_s_connector_is_held_and_its_large_blocks_are_scaled_down(like):
    made, drawn = like(samples.START)
    assert (made.scaled["block_size"], made.scaled["max_model_len"]) == (544, 32768)
    assert made.scaled["num_gpu_blocks_override"] > 1_088_000 / 544
    for each in drawn:
        assert (each.sim.connector, each.config["eviction_policy"]) == ("offloading", "arc")
        assert (each.config["spec_method"], each.config["block_size"] <= 16) == ("mtp", True)


@pytest.mark.vllm
@pytest.mark.slow
def test_a_switch_that_the_engine_will_not_start_without_is_named(like):
    made, _ = like(samples.LAUNCHES["serve"] + " --kv-offloading-size 8")
    assert len(made.left_out.keys() & {"enable_prefix_caching", "connector"}) == 1


@pytest.mark.vllm
@pytest.mark.slow
def test_the_strategies_draw_what_vllm_can_run():
    seen = set()

    @settings(deadline=None, max_examples=15, derandomize=True, database=None)
    @given(scenarios(model="swa", options=True, backend="vllm", engine=NEWEST.engine))
    def run(scenario):
        assert run_with(workers_for(NEWEST), scenario).info.config["block_size"]
        seen.update(scenario.config)

    run()
    assert seen > SIZES and "page_size" not in seen


@pytest.mark.vllm
@pytest.mark.slow
def test_sizes_that_were_chosen_for_a_large_block_are_scaled_with_it(like):
    sizes = "--block-size 512 --prefix-match-unit 64 --max-model-len 1000"
    made, drawn = like(f"vllm serve {samples.MODEL} {sizes}")
    assert made.scaled == {"block_size": 512, "prefix_match_unit": 64, "max_model_len": 1000}
    assert made.held == {"model": "mamba", "prefix_match_unit": 2}
    assert len({each.config["num_gpu_blocks_override"] for each in drawn}) > 3


@pytest.mark.vllm
@pytest.mark.slow
def test_set_wins_over_the_file_under_either_name(like):
    made, _ = like("vllm serve Qwen/Qwen3-8B --block-size 32", page_size=4)
    assert (made.held, made.left_out.get("block_size")) == ({"model": "full", "page_size": 4}, None)


@pytest.mark.parametrize("key", COMMON)
def test_a_setting_goes_over_its_twin_under_the_twin_s_name(key):
    theirs = {"block_size": 16, "async_scheduling": False, "scheduling_policy": "fcfs"}
    theirs |= {"spec_method": "mtp", "spec_tokens": 2, "max_num_batched_tokens": 64}
    config = {key: COMMON[key]}
    config |= DIALECT.restated(theirs, config)
    assert len(config) == len(theirs) and complete(Sim(), config).items() >= theirs.items()


def test_a_log_of_vllm_is_tried_on_vllm():
    reading = read(samples.START + samples.IN_USE)
    assert choice_for(reading, Choice()) == Choice("vllm", "0.35.0")
    assert choice_for(reading, Choice(engine="0.30.0")) == Choice("vllm", "0.30.0")
    with pytest.raises(SlotsimError, match="is vLLM's, and the engine under test is SGLang"):
        require_same_engine(reading, Target(backend="sglang"))


def test_a_bare_release_is_sglang_s_unless_only_the_scenario_s_engine_has_it():
    assert targets.choose(Replay(backend="vllm"), engine="0.26.0").backend == "vllm"
    assert targets.choose(Replay(backend="vllm"), engine="1.0.2").backend == "sglang"
    installed = targets.flags_for(Target(backend="sglang"), Replay(backend="vllm", engine="0.26.0"))
    assert installed == {"backend": "sglang", "engine": "installed"}
    with pytest.raises(SlotsimError, match="a release of vLLM: add --backend vllm"):
        targets.choose(engine="0.35.0")


def test_a_size_that_is_given_wins_over_the_commands_block_count():
    theirs = {"num_gpu_blocks_override": 100, "max_num_seqs": 2}
    assert DIALECT.restated(theirs, {}) == theirs
    assert DIALECT.restated(theirs, {"max_total_tokens": 256}) == {"max_num_seqs": 2}


def test_a_method_that_only_vllm_names_gives_way_to_the_one_that_is_set():
    restated = DIALECT.restated({"spec_method": "deepseek_mtp"}, {"speculative_algorithm": "NGRAM"})
    assert list(restated) == ["speculative_algorithm"]
