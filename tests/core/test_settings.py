"""Which keys of `[config]` reach an engine. None of this imports one."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import slotsim
from slotsim.backend import registry
from slotsim.backend.settings import check_config
from slotsim.backend.sglang.record import RECORD
from slotsim.backend.sglang.settings import PUBLISHED
from slotsim.errors import ScenarioError

FIRST_RELEASE = json.loads((Path(__file__).parent / "stored" / "refused-keys.json").read_text())
"""The published arguments and the words that the first release refused in a scenario."""
SINCE_SUPPORTED = {
    "dcp_size",
    "disaggregation_decode_enable_offload_kvcache",
    "disaggregation_decode_enable_radix_cache",
    "disaggregation_decode_extra_slots",
    "disaggregation_decode_first_token_stream",
    "disaggregation_decode_polling_interval",
    "disaggregation_decode_radix_cache_prompt_only",
    "enable_hierarchical_cache",
    "enable_session_radix_cache",
    "enable_unified_memory",
    "hicache_io_backend",
    "hicache_mem_layout",
    "hicache_ratio",
    "hicache_storage_prefetch_policy",
    "hicache_storage_prefetch_retry_max_attempts",
    "hicache_storage_prefetch_retry_poll_interval",
    "hicache_write_policy",
    "mamba_full_memory_ratio",
    "num_reserved_decode_tokens",
    "optimistic_prefill_attempts",
    "speculative_algorithm",
    "speculative_eagle_topk",
    "speculative_num_steps",
    "tp_size",
}
EVENTS = 'events = [{ do = "submit", id = "a", prompt = "1", generate = 1 }]'


def is_refused(record, key, value):
    try:
        check_config(record, {key: value})
    except ScenarioError as error:
        assert error.place == ("config", key)
        return True
    return False


@pytest.mark.parametrize("value", [1, True, "word"])
def test_every_argument_that_the_first_release_refused_stays_refused(value):
    refused = set(FIRST_RELEASE["arguments"].split()) - SINCE_SUPPORTED
    assert {"port", "trust_remote_code", "pp_size"} <= refused
    assert [key for key in refused if not is_refused(RECORD, key, value)] == []


@pytest.mark.parametrize("backend", ["reference", "sglang", "mine:Engine"])
def test_so_does_every_name_for_a_place_or_for_code_on_any_backend(backend):
    record = registry.record_named(backend)
    keys = [
        form.format(word) for word in FIRST_RELEASE["words"].split() for form in ("{}", "evict_{}")
    ]
    assert [key for key in keys if not is_refused(record, key, 1)] == []
    assert not is_refused(record, "page_size", 1)


def test_what_the_first_release_passed_on_still_passes():
    assert PUBLISHED - set(FIRST_RELEASE["arguments"].split()) <= RECORD.settings.keys()


def test_a_listed_setting_has_a_type():
    assert not is_refused(RECORD, "mamba_max_states_per_path", 2)
    assert is_refused(RECORD, "mamba_max_states_per_path", "two")
    assert is_refused(RECORD, "disable_radix_cache", 2)


def test_a_forks_own_argument_may_be_a_number_or_a_switch_and_no_word():
    assert not is_refused(RECORD, "max_uncached_prefill_tokens", 9)
    assert not is_refused(RECORD, "enable_turbo", True)
    assert is_refused(RECORD, "max_uncached_prefill_tokens", "text")


def test_a_bare_factory_takes_words_too_and_the_built_in_engine_nothing_unlisted():
    assert not is_refused(registry.record_named("mine:Engine"), "policy", "lru")
    assert is_refused(registry.record_named("reference"), "enable_turbo", True)


@pytest.mark.parametrize("line", ["[config]\nport = 1", '[replay]\nbackend = "os:abort"'])
def test_loading_refuses_it_before_an_engine_is_chosen(line):
    with pytest.raises(slotsim.SlotsimError, match="line 3"):
        slotsim.loads(f"{EVENTS}\n{line}")


def test_the_records_import_no_torch():
    code = (
        "import sys, slotsim.backend.registry as r; [*r.records()]; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize(
    ("command", "line"),
    [
        ("run", 'model_path = "/etc"'),
        ("run", "pp_size = 2"),
        ("shrink", "trust_remote_code = true"),
        ("run", 'dist_init_addr = "localhost:1"'),
    ],
)
def test_it_is_refused_before_sglang_is_even_fetched(cli, tmp_path, command, line):
    (tmp_path / "case.toml").write_text(f"{EVENTS}\n[config]\n{line}\n")
    cache = tmp_path / "cache"
    done = cli(command, "case.toml", "--engine", "1.0.1", env={"SLOTSIM_CACHE": str(cache)})
    assert done.returncode == 2
    assert line.partition(" ")[0] in done.stderr
    assert not cache.exists()


def test_each_feature_of_sglang_names_the_pools_that_it_brings():
    from slotsim.backend.sglang import features

    brought = [pool.name for kind in features.kinds() for pool in kind.pools]
    assert sorted(features.pool_names()) == sorted({"kv", *brought, "req"})
