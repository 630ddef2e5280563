"""What SGLang switches on by a variable: each run takes that path, and no later run does."""

import pytest
from sglang_backend.edited import run_edited
from sglang_backend.planted import NEWEST, in_worker
from sglang_backend.traffic import finish, scenario, submit

from slotsim.backend.edits import Edit
from slotsim.sim.dispatch import run_on

pytestmark = pytest.mark.sglang

HIT = (submit("a", "42*70", 1), finish("a"), submit("b", "42*70 43", 8))
CASES = {
    "early_window_unlock": (
        {"model": "swa", "sliding_window": 4},
        {},
        Edit(file="mem_cache/unified_radix_cache.py", old="lock.swa_released = True", new="pass"),
        "lock",
    ),
    "host_only_states": (
        {"model": "mamba"},
        {"enable_hierarchical_cache": True, "mamba_track_interval": 64, "max_total_tokens": 512},
        Edit(
            file="mem_cache/unified_cache/components/mamba.py",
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
    edit = Edit(file=f"sglang/srt/{edit.file}", old=edit.old, new=edit.new)
    assert kind in {finding.kind for finding in in_worker(run_edited, [edit], on).findings}
    assert in_worker(run_edited, [edit], off).findings == ()
