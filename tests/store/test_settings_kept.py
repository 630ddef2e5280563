"""`read`, `repro` and `--like` keep a server's host cache, with our store in place of its own."""

import pytest
from logs.log_samples import read
from sglang_backend.planted import NEWEST

from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.sim.dispatch import run_on
from slotsim.sim.like.imitate import imitate, space_of
from slotsim.sim.like.server import read_server
from slotsim.sim.repro.scaling import spaces_for
from slotsim.sim.repro.setting import setting_of
from slotsim.sim.search.plan import space_for
from slotsim.sim.workers.kept import workers_for

SERVE = "sglang serve meta-llama/Llama-3.1-8B-Instruct --page-size 16 "
HOST = "--enable-hierarchical-cache --hicache-ratio 3 --hicache-write-policy write_back "
STORE = "--hicache-storage-backend mooncake --hicache-storage-prefetch-policy best_effort "
KEPT = {"enable_hierarchical_cache": True, "hicache_ratio": 3, "hicache_write_policy": "write_back"}
POLICY = "hicache_storage_prefetch_policy"


def log_of(is_on, backend):
    return (
        "server_args=ServerArgs(model_path='/models/Llama-3.1-8B', page_size=16, "
        f"enable_hierarchical_cache={is_on}, hicache_ratio=3.0, hicache_size=0, "
        "hicache_write_policy='write_back', hicache_io_backend='kernel', "
        f"hicache_mem_layout='page_first', hicache_storage_backend={backend!r}, "
        "hicache_storage_prefetch_policy='best_effort', "
        "hicache_storage_backend_extra_config=None)\n"
    )


def drawn(space):
    space = space_for(workers_for(NEWEST), space)
    return [draw_scenario(seeded(0, run), space) for run in range(30)]


def test_read_shows_the_settings_and_says_what_becomes_of_the_backend(cli):
    shown = cli("read", "-", input=log_of(True, "mooncake")).stdout
    assert "hicache_write_policy" in shown and "write_back" in shown
    assert "hicache" not in cli("read", "-", input=log_of(False, "mooncake")).stdout
    assert "mooncake storage backend is not run" in " ".join(shown.split())


@pytest.mark.sglang
@pytest.mark.parametrize(("is_on", "backend"), [(True, "file"), (True, None), (False, "file")])
def test_repro_draws_the_tiers_that_the_log_has_and_no_other(is_on, backend):
    reading = read(log_of(is_on, backend))
    setting = setting_of(reading, workers_for(NEWEST), {})
    for each in drawn(spaces_for(reading.boot, setting)[0]):
        assert (each.has_host_cache, each.sim.store) == (is_on, is_on and backend is not None)
        assert (each.config.items() >= KEPT.items()) == is_on
        assert each.config.get(POLICY) == ("best_effort" if each.sim.store else None)
        assert not each.sim.store_zero_copy


@pytest.mark.sglang
@pytest.mark.parametrize("flags", [HOST + STORE, HOST, STORE], ids=["both", "host", "host off"])
def test_like_draws_the_tiers_that_the_command_has_and_no_other(tmp_path, flags):
    (tmp_path / "launch.sh").write_text(SERVE + flags)
    made = imitate(read_server([str(tmp_path / "launch.sh")], {}), workers_for(NEWEST))
    scenarios, has_store = drawn(space_of(made)), flags == HOST + STORE
    for each in scenarios:
        assert (each.config.items() >= KEPT.items()) == each.has_host_cache == (HOST in flags)
        assert each.sim.store == each.sim.store_zero_copy == has_store
    assert ("hicache_storage_backend" in made.left_out) == (flags == STORE)
    if has_store:
        assert made.held[POLICY] == "best_effort"
        assert any("store-miss" in run_on(NEWEST, each).reached for each in scenarios)


@pytest.mark.sglang
def test_like_takes_the_layout_that_sglang_changes_to_for_its_backend(tmp_path):
    flags = "--hicache-io-backend direct --hicache-mem-layout layer_first"
    (tmp_path / "launch.sh").write_text(SERVE + HOST + STORE + flags)
    made = imitate(read_server([str(tmp_path / "launch.sh")], {}), workers_for(NEWEST))
    assert made.held["hicache_mem_layout"] == "page_first_direct"
