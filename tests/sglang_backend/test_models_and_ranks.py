"""Model kinds, ranks and sizes that are left to the engine, on SGLang 1.0.1."""

import tomllib
from pathlib import Path

import pytest
from sglang_backend import layouts
from sglang_backend.planted import in_worker
from sglang_backend.traffic import EXPECTED_SITUATIONS, every_event, finish, scenario, submit

import slotsim
from slotsim.backend.sglang.record import RECORD
from slotsim.errors import Uncheckable
from slotsim.tokens import continuation

pytestmark = pytest.mark.sglang

FEATURES = Path(__file__).parents[2] / "benchmarks" / "features"
REPORTS = tomllib.loads((FEATURES / "reports.toml").read_text())["fault"]
HIT = (submit("warm", "42*130", 1), finish("warm"), submit("hit", "42*130 43*9", 4))
LAYOUTS = [
    {"model": "swa+mamba", "swa_full_tokens_ratio": 0.5, "tp_size": 2},
    {"model": "mla", "dcp_size": 4},
    {"model": "mla+mamba", "dcp_size": 2, "tp_size": 8, "page_size": 16},
    {"model": "mamba", "max_running_requests": "auto", "mamba_full_memory_ratio": 0.5},
]


def run(case, release="1.0.1", **settings):
    return slotsim.run(case, engine=release, settings=settings)


def sizes(model, **config):
    return in_worker(layouts.pool_sizes, scenario(HIT[0], sim={"model": model}, **config))


@pytest.mark.parametrize(
    "release", [pytest.param(r, marks=pytest.mark.slow) for r in RECORD.releases[:-1]] + ["1.0.1"]
)
def test_every_event_runs_clean_in_each_layout(release):
    for settings in LAYOUTS:
        result = run(every_event(), release, **settings)
        assert (result.findings, result.skipped, result.rejected) == ((), (), {}), settings
        assert set(result.reached) >= EXPECTED_SITUATIONS
        assert result.outputs["hit"] == continuation((42,) * 128 + (43,) * 190, 12)


def test_layouts_give_the_same_digests_in_any_order():
    both = [*LAYOUTS[:3], {}]
    forwards = [run(scenario(*HIT), **each).digest for each in both]
    assert [run(scenario(*HIT), **each).digest for each in reversed(both)] == forwards[::-1]
    assert len(set(forwards)) == len(both)


def test_a_report_says_that_only_one_rank_ran():
    for settings, count in (({}, 0), ({"tp_size": 2}, 1), ({"dcp_size": 2}, 1)):
        unchecked = run(scenario(HIT[0]), **settings).info.unchecked
        assert sum("only one rank ran" in each for each in unchecked) == count


def test_several_ranks_start_where_torch_has_nccl_and_no_gpu():
    cases = [scenario(HIT[0]), scenario(HIT[0], tp_size=2), scenario(HIT[0], dcp_size=2)]
    assert in_worker(layouts.with_nccl_installed, cases) == [(), (), ()]


def test_a_librarys_error_at_the_start_is_no_refusal_and_the_next_start_works():
    case = scenario(HIT[0], tp_size=6)
    with pytest.raises(Uncheckable, match=r"could not start SGLang 1\.0\.1 here: RuntimeError"):
        in_worker(layouts.with_torch_failing, case)
    assert run(case).findings == ()


@pytest.mark.parametrize("tp_size", [3, 16])
def test_the_model_grows_to_divide_among_any_ranks(tp_size):
    result = run(scenario(HIT[0]), model="full", tp_size=tp_size)
    assert (result.findings, result.outputs["warm"]) == ((), continuation((42,) * 130, 1))


def test_a_model_has_the_pools_of_its_parts():
    assert sizes("swa+mamba").keys() == {"kv", "swa", "mamba", "req"}
    assert sizes("mla+mamba").keys() == {"kv", "mamba", "req"}
    assert sizes("mla").keys() == {"kv", "req"}


def test_widened_pages_hold_the_tokens_of_every_rank():
    long = scenario(submit("a", "42*400"), sim={"model": "mla"}, max_total_tokens=256, page_size=16)
    assert "a" in run(long).rejected
    assert run(long, dcp_size=2).outputs["a"] == continuation((42,) * 400, 3)


def test_auto_leaves_the_rows_to_sglang():
    assert sizes("full", max_total_tokens=512)["req"] == 4
    assert sizes("full", max_total_tokens=512, max_running_requests="auto")["req"] == 256
    assert sizes("mamba", max_mamba_cache_size=32, max_running_requests="auto")["req"] == 6


def test_a_ratio_sizes_the_states_unless_a_number_does():
    assert sizes("mamba", max_mamba_cache_size="auto")["mamba"] == 56
    assert sizes("mamba", mamba_full_memory_ratio=0.3)["mamba"] == 18
    assert sizes("mamba", mamba_full_memory_ratio=0.3, max_mamba_cache_size=7)["mamba"] == 7


@pytest.mark.slow
def test_a_window_pool_by_ratio_stalls_where_one_by_requests_does_not():
    """sglang#36458."""
    case = scenario(
        submit("long", "42*30000", 4),
        sim={"model": "swa", "sliding_window": 128},
        max_total_tokens=131072,
        swa_full_tokens_ratio=0.1,
        chunked_prefill_size=8192,
        page_size=256,
        disable_radix_cache=True,
    )
    assert run(case).findings == ()
    assert [each.kind for each in run(case, max_running_requests="auto").findings] == ["stall"]


@pytest.mark.slow
def test_a_window_pool_without_room_for_a_checkpoint_stalls_as_a_listed_fault():
    sim = {"model": "swa+mamba", "sliding_window": 64}
    case = scenario(submit("a", "42*130"), sim=sim, max_total_tokens=512, chunked_prefill_size=128)
    (finding,) = run(case, swa_full_tokens_ratio=0.25).findings
    assert (finding.kind, finding.name) == ("stall", "turn-chunks-keep-window")
    assert run(case, swa_full_tokens_ratio=0.5).findings == ()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model": "swa", "dcp_size": 2}, "Remove dcp_size"),
        ({"tp_size": 3, "dcp_size": 2}, "multiple of dcp_size"),
        ({"tp_size": 0}, "tp_size cannot be 0"),
        ({"model": "swa+mamba", "disable_radix_cache": True}, "radix cache is on"),
        ({"model": "swa+mamba", "mamba_radix_cache_strategy": "no_buffer"}, "no_buffer"),
        ({"mamba_full_memory_ratio": 0.001}, "will not start"),
    ],
)
def test_what_cannot_start_is_refused_and_leaves_the_process_usable(settings, words):
    with pytest.raises(slotsim.SlotsimError, match=words):
        run(scenario(HIT[0]), **settings)
    assert run(scenario(HIT[0]), tp_size=2).findings == ()


@pytest.mark.parametrize("report", REPORTS, ids=[each["report"] for each in REPORTS])
def test_a_public_report_is_red_with_its_fix_undone(report):
    case = slotsim.load(FEATURES / report["scenario"])
    assert run(case).findings == ()
    assert in_worker(layouts.edited, report["edit"], case).findings[0].matches(case.expect)


@pytest.mark.parametrize(
    "compare", [layouts.page_kernels_beside_sglangs, layouts.inkling_tracking_beside_sglangs]
)
def test_a_stand_in_agrees_with_sglangs_own_twin_of_its_kernel(compare):
    ours, theirs = zip(*in_worker(compare), strict=True)
    assert ours == theirs
    assert len(set(map(str, ours))) > 5
