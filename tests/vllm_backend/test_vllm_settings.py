"""The translation of settings and the draws, which need no vLLM."""

import pytest

import slotsim
from slotsim.backend.registry import record_named
from slotsim.backend.settings import check_config, check_safe
from slotsim.errors import ScenarioError, Unsupported
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.settings import CONFIG_TYPES, Sim
from slotsim.scenarios.validate import SIM_KEYS

RECORD = record_named("vllm")
EVENTS = 'events = [{ do = "submit", id = "a", prompt = "42", generate = 1 }'


def test_the_shared_keys_become_vllms_arguments():
    shared = {"page_size": 8, "max_total_tokens": 80, "max_running_requests": 2}
    shared |= {"chunked_prefill_size": 24, "disable_overlap_schedule": True}
    full = RECORD.geometry.complete(Sim(model="full"), shared | {"speculative_num_draft_tokens": 3})
    assert full == {
        "block_size": 8,
        "num_gpu_blocks_override": 11,
        "max_model_len": 80,
        "max_num_seqs": 2,
        "max_num_batched_tokens": 24,
        "async_scheduling": False,
        "spec_tokens": 2,
        "spec_method": "ngram",
        "enable_prefix_caching": True,
        "enable_chunked_prefill": True,
    }
    assert RECORD.geometry.complete(Sim(model="full"), full) == full
    assert CONFIG_TYPES.keys() <= RECORD.settings.keys()


def test_an_argument_that_is_a_table_is_read_and_written_back():
    case = slotsim.loads(f'{EVENTS}]\n[config]\nspeculative_config = {{ method = "eagle" }}')
    check_config(RECORD, case.config)
    assert slotsim.loads(slotsim.dumps(case)) == case
    assert RECORD.geometry.complete(case.sim, case.config)["spec_method"] == "eagle"


def test_a_table_cannot_name_a_model_or_a_port():
    for entry in ('speculative_config = { model = "other" }', "kv_transfer_config.kv_port = 5"):
        with pytest.raises(ScenarioError, match="not supported"):
            check_safe(slotsim.loads(f"{EVENTS}]\n[config]\n{entry}").config)


def test_what_is_held_under_a_shared_name_is_not_drawn_again():
    keys = frozenset({*RECORD.settings, *SIM_KEYS})
    space = Space(geometry=RECORD.geometry, keys=keys, held={"page_size": 8})
    for run in range(30):
        config = draw_scenario(seeded(0, run), space).config
        assert "block_size" not in config
        assert config["max_model_len"] % 8 == 0


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (', { do = "pause", sleep = true }]', "pause with sleep"),
        (']\n[sim]\nconnector = "simple"', "connector"),
    ],
)
def test_another_engine_refuses_what_only_vllm_has(more, words):
    with pytest.raises(Unsupported, match=words):
        slotsim.run(slotsim.loads(EVENTS + more))
