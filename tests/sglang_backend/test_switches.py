"""Switches of `[sim]`: a run with one takes its path, and the next run does not."""

import pytest
from sglang_backend.edited import run_edited
from sglang_backend.planted import NEWEST, in_worker
from sglang_backend.traffic import finish, scenario, submit

from slotsim.backend.edits import Edit
from slotsim.sim.dispatch import run_on

pytestmark = pytest.mark.sglang

HIT = (submit("a", "42*70", 1), finish("a"), submit("b", "42*70 43", 12))
CASES = {
    "early_window_unlock": (
        {"model": "swa", "sliding_window": 4},
        {},
        Edit(
            file="sglang/srt/mem_cache/unified_radix_cache.py",
            old="lock.swa_released = True",
            new="pass",
        ),
        "lock",
    ),
    "output_window": (
        {"model": "full", "sliding_window": 6, "window_free_interval": 1},
        {},
        Edit(
            file="sglang/srt/mem_cache/kv/advance.py",
            old="free_segment(free_slots, start_pos=evicted_seqlen)",
            new="pass",
        ),
        "leak",
    ),
    "host_only_states": (
        {"model": "mamba"},
        {"enable_hierarchical_cache": True, "mamba_track_interval": 64, "max_total_tokens": 512},
        Edit(
            file="sglang/srt/mem_cache/unified_cache/components/mamba.py",
            old="self._backup_mamba_slot(host_indices, device_indices)",
            new="pass",
        ),
        "content",
    ),
}


@pytest.mark.parametrize("key", CASES)
def test_a_fault_behind_a_switch_shows_only_with_it(key):
    sim, config, edit, kind = CASES[key]
    on, off = (scenario(*HIT, sim=sim | {key: value}, **config) for value in (True, False))
    assert run_on(NEWEST, on).findings == ()
    assert kind in {finding.kind for finding in in_worker(run_edited, [edit], on).findings}
    assert in_worker(run_edited, [edit], off).findings == ()


def test_a_window_of_the_answer_that_is_freed_too_soon_is_red():
    sim, _, edit, _ = CASES["output_window"]
    old = "window=sliding_window_size, page_size=page_size, shares"
    early = Edit(file=edit.file, old=old, new="window=1, page_size=page_size, shares")
    result = in_worker(run_edited, [early], scenario(*HIT, sim=sim | {"output_window": True}))
    assert result.findings[0].kind == "double-owner"
