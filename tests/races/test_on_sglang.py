"""SGLang 1.0.1 with a wait taken out, or a length copied wrong, each beside the real one."""

from functools import partial

import pytest
from msgspec.structs import replace
from races.barrier import (
    AT_THE_TOP,
    NO_BARRIER,
    NO_WAIT_FOR_THE_SCHEDULER,
    SCENARIOS,
    in_its_place,
)
from sglang_backend.edited import run_edited, run_with_a_broken_race_check
from sglang_backend.planted import in_worker
from sglang_backend.traffic import finish, scenario, submit

import slotsim
from slotsim.backend.edits import Edit
from slotsim.backend.protocol import Target
from slotsim.reports.races import race_lines
from slotsim.scenarios.writer import with_settings
from slotsim.sim.workers.kept import perform

pytestmark = pytest.mark.sglang

WATCHED = Target(backend="sglang", engine="1.0.1", check="sync")


def findings(case, edits=()):
    result = in_worker(run_edited, edits, case) if edits else slotsim.run(case, engine="1.0.1")
    return result.findings


@pytest.mark.parametrize(
    ("name", "words", "function", "is_race_at_the_top"),
    [
        ("row", "writes row 2 of the token table", "write", False),
        ("prefix", "writes row 4 of the token table", "write", True),
        ("window", "writes the window's mapping", "clear_full_to_swa_mapping", True),
        ("int8", "reads mamba slot 3", "store_from_pool", False),
    ],
)
def test_a_scenario_needs_the_barrier_where_it_is(name, words, function, is_race_at_the_top):
    case = SCENARIOS[name]
    assert findings(case) == ()
    (finding,) = findings(case, NO_BARRIER)
    assert (finding.kind, finding.function) == ("race", function)
    assert words in finding.message
    assert race_lines(finding.race)[-1].endswith("replay with --check sync")
    assert finding.race.missing.startswith("schedule_stream must wait for forward_stream")
    assert "forward_batch_generation" in [each.function for each in finding.race.earlier.frames]
    waits = [each.race.last_wait.function for each in findings(case, AT_THE_TOP)]
    assert waits == ["wait_for_launched_forward"] * is_race_at_the_top


@pytest.mark.parametrize(
    "settings",
    [
        {"page_size": 16},
        {"speculative_algorithm": "EAGLE"},
        {"speculative_num_draft_tokens": 4},
        {"model": "swa", "enable_unified_memory": True},
        {"model": "mla", "tree_core": "rust"},
    ],
    ids=str,
)
def test_each_feature_needs_the_barrier(settings):
    case = with_settings(SCENARIOS["prefix"], settings)
    assert findings(case) == ()
    assert [each.kind for each in findings(case, NO_BARRIER)] == ["race"]


@pytest.mark.parametrize(
    "settings", [{"disable_overlap_schedule": True}, {"races": False}], ids=str
)
def test_the_barrier_is_not_missed(settings):
    assert findings(with_settings(SCENARIOS["prefix"], settings), NO_BARRIER) == ()


@pytest.mark.parametrize(
    "wait",
    ["torch.cuda.current_stream().wait_stream(self.forward_stream)", "torch.cuda.synchronize()"],
)
def test_a_wait_that_names_cuda_orders_too(wait):
    assert findings(SCENARIOS["prefix"], in_its_place(wait)) == ()


@pytest.mark.parametrize(
    ("stream", "tensor", "kinds"),
    [
        ("forward_stream", "req_pool_indices", []),
        ("forward_stream", "seq_lens_cpu", ["race"]),
        ("schedule_stream", "req_pool_indices", ["race"]),
    ],
)
def test_under_the_sync_check_a_read_from_the_device_waits_for_its_stream(stream, tensor, kinds):
    edits = in_its_place(f"with self.device_module.stream(self.{stream}): batch.{tensor}.tolist()")
    result = perform(WATCHED, partial(run_edited, edits, SCENARIOS["prefix"]), 120)
    assert [each.kind for each in result.findings] == kinds
    assert not any("--check" in "".join(race_lines(each.race)) for each in result.findings)


def test_a_forward_must_wait_for_the_schedulers_writes():
    (finding,) = findings(SCENARIOS["prefix"], NO_WAIT_FOR_THE_SCHEDULER)
    assert finding.message.startswith("a forward reads row")
    assert finding.race.missing.startswith("forward_stream must wait for schedule_stream")


@pytest.mark.parametrize("edits", [NO_BARRIER, NO_WAIT_FOR_THE_SCHEDULER], ids=["write", "forward"])
def test_an_error_in_the_check_is_not_sglangs(edits):
    with pytest.raises(slotsim.SlotsimError, match="IndexError: ours"):
        in_worker(run_with_a_broken_race_check, edits, SCENARIOS["prefix"])


def test_unified_memory_must_wait_before_it_zeroes_a_freed_page():
    case = with_settings(SCENARIOS["row"], {"model": "mamba", "enable_unified_memory": True})
    band = "sglang/srt/mem_cache/kv/alloc/band.py"
    no_wait = Edit(file=band, old="if keys and not signal_fired(keys):", new="if False:")
    assert findings(case) == ()
    (finding,) = findings(case, [no_wait])
    assert (finding.kind, finding.pool) == ("race", "kv-physical")
    watched = perform(WATCHED, partial(run_edited, [no_wait], case), 120).findings
    assert finding.race.needs_sync_check
    settled = replace(finding.race, needs_sync_check=False)
    assert [each.race for each in watched if each.race] == [settled]


FORWARD_BATCH = "sglang/srt/model_executor/forward_batch_info.py"
HIT = scenario(submit("warm", "42*130", 1), finish("warm"), submit("hit", "42*130 43*9", 3))


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        (
            FORWARD_BATCH,
            "ret.extend_prefix_lens_cpu = list(extend_prefix_lens)",
            "ret.extend_prefix_lens_cpu = [0] * len(extend_prefix_lens)",
            "plans from extend_prefix_lens_cpu [0]",
        ),
        (
            FORWARD_BATCH,
            "seq_lens_cpu=seq_lens_cpu,",
            "seq_lens_cpu=seq_lens_cpu - 1,",
            "plans from seq_lens_cpu [129]",
        ),
        (
            FORWARD_BATCH,
            "ret.positions = clamp_position(batch.seq_lens)",
            "ret.positions = batch.seq_lens",
            "request hit",
        ),
        (
            "sglang/srt/managers/schedule_batch.py",
            "self.mamba_track_seqlens_cpu = mamba_track_seqlens_cpu",
            "self.mamba_track_seqlens_cpu = [each - 64 for each in mamba_track_seqlens_cpu]",
            "state",
        ),
    ],
    ids=["extend_prefix_lens_cpu", "seq_lens_cpu", "positions", "mamba_track_seqlens_cpu"],
)
def test_a_forward_reads_the_copies_that_a_real_one_plans_from(file, old, new, words):
    assert findings(HIT) == ()
    finding = findings(HIT, [Edit(file=file, old=old, new=new)])[0]
    assert finding.kind == "content"
    assert words in finding.message
