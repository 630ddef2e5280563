"""Which server arguments reach SGLang. None of this needs it."""

import subprocess
import sys

import pytest

from slotsim.backend.sglang.arguments import check_arguments, is_scheduling_argument
from slotsim.errors import Unsupported

FORK = {"max_uncached_prefill_tokens": None, "enable_eager_evict": False, "radix_spill_dir": None}


@pytest.mark.parametrize("key", ["page_size", "schedule_policy", "max_uncached_prefill_tokens"])
def test_scheduling_and_cache_arguments_are_passed_on(key):
    assert is_scheduling_argument(key)


@pytest.mark.parametrize(
    "key",
    ["model_path", "tp_size", "port", "radix_cache_backend", "mamba_ssm_dtype", "hicache_ratio"],
)
def test_others_are_not(key):
    assert not is_scheduling_argument(key)


def test_a_forks_own_arguments_may_be_numbers_and_switches():
    check_arguments({"max_uncached_prefill_tokens": 9, "enable_eager_evict": True}, FORK, "a fork")
    for wrong in (
        {"max_uncached_prefill_tokens": "text"},
        {"enable_eager_evict": 3},
        {"radix_spill_dir": 1},
    ):
        with pytest.raises(Unsupported) as caught:
            check_arguments(wrong, FORK, "a fork")
        assert caught.value.place == ("config", *wrong)


def test_asking_imports_no_torch():
    code = "import sys, slotsim.backend.sglang.arguments; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize(
    "line", ['model_path = "/etc"', "trust_remote_code = true", 'dist_init_addr = "localhost:1"']
)
def test_a_path_an_address_or_code_is_refused_before_sglang_is_even_fetched(cli, tmp_path, line):
    events = 'events = [{ do = "submit", id = "a", prompt = "1", generate = 1 }]'
    (tmp_path / "case.toml").write_text(f"{events}\n[config]\n{line}\n")
    cache = tmp_path / "cache"
    done = cli("run", "case.toml", "--engine", "1.0.1", env={"SLOTSIM_CACHE": str(cache)})
    assert done.returncode == 2
    assert line.partition(" ")[0] in done.stderr
    assert not cache.exists()
