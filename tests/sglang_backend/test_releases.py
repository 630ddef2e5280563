"""The specimens and ordinary traffic on each published release. Each release is imported once."""

import pytest
from host.returns import assert_comes_back, round_trip, with_host
from sglang_backend.traffic import EXPECTED_SITUATIONS, every_event, finish, scenario, submit

import slotsim
from slotsim.backend.protocol import Target
from slotsim.backend.sglang.record import RECORD
from slotsim.sim.dispatch import run_on
from slotsim.tokens import continuation

pytestmark = pytest.mark.sglang

LAST_RED = {
    "swa-deferred-remap": "0.5.18",
    "load-back-unfenced": "0.5.18",
    "cow-before-load-back": "0.5.19",
    "stale-checkpoint": "0.5.21",
    "lazy-sentinel-freed": "0.5.21",
    "store-source-split": "0.5.21",
    "lazy-donation-starved": "0.5.22",
    "source-reused": "0.5.19",
    "abort-mid-write": "0.5.20",
    "flush-while-deferred": "0.5.22",
}
FIRST_RED = {"store-source-split": "0.5.19"}
"""In 0.5.18, its model gets another tree."""
SLOW_WRITE = {"source-reused", "abort-mid-write", "flush-while-deferred"}
"""An event holds one of the wire's writes up, so these are not from clients alone."""
_OLDER = [pytest.param(each, marks=pytest.mark.slow) for each in RECORD.releases[:-1]]


@pytest.fixture(scope="module", params=[*_OLDER, RECORD.releases[-1]])
def release(request):
    return request.param


def since(release, first):
    return RECORD.releases.index(release) >= RECORD.releases.index(first)


@pytest.mark.parametrize("name", LAST_RED)
def test_a_specimen_is_red_until_its_fix_and_green_after(release, name):
    result = run_on(Target(backend="sglang", engine=release), slotsim.load(name))
    assert result.info.engine == f"SGLang {release}"
    if not (since(release, FIRST_RED.get(name, "0.5.18")) and since(LAST_RED[name], release)):
        assert result.findings == ()
        return
    assert result.findings
    for finding in result.findings:
        assert finding.matches(slotsim.load(name).expect)
        assert finding.site.startswith("sglang/srt/")
        assert all(frame.file.startswith("sglang/") for frame in finding.frames)
        assert finding.injected == (name in SLOW_WRITE)


@pytest.mark.parametrize("model", ["mamba", "swa", "full"])
def test_every_event_runs_clean(release, model):
    result = slotsim.run(every_event(), engine=release, settings={"model": model})
    assert (result.findings, result.skipped, result.rejected) == ((), (), {})
    assert set(result.reached) >= EXPECTED_SITUATIONS
    assert result.outputs["hit"] == continuation((42,) * 128 + (43,) * 190, 12)


def test_a_prompt_comes_back_from_the_host_cache(release):
    """In 0.5.18, the first of these has `HiRadixCache`."""
    assert_comes_back(release, round_trip(policy="write_back"))
    assert_comes_back(release, round_trip(model="swa+mamba", sim={"races": ["load"]}))


def test_a_lock_that_passed_over_a_node_is_not_expected_on_its_upper_half(release):
    """Up to 0.5.19, a copy's receipt names each node with no window, and a split adds none."""
    splits = submit("short", "42*4 43", 1, skip_insert=True)
    prompts = submit("long", "42*100", 1), finish("long"), splits
    slow = {"latency_ms": {"write": 400}, "races": False}
    case = with_host(*prompts, model="swa", sim=slow, chunked_prefill_size=64)
    result = slotsim.run(case, engine=release)
    assert result.findings == ()
    assert "split-in-flight" in result.reached


def test_a_long_answer_frees_the_pages_that_leave_its_window(release):
    result = slotsim.run(scenario(submit("a", "42*20", 150), sim={"model": "swa"}), engine=release)
    assert result.findings == ()
    assert "window-freed" in result.reached


def test_speculation_and_int8_checkpoints_give_the_right_tokens(release):
    drafted = scenario(
        submit("warm", "42*64", 1),
        {"do": "finish", "id": "warm"},
        submit("a", "42*120", 20),
        sim={"accept": [3, 0, 1]},
        speculative_num_draft_tokens=4,
        enable_int8_mamba_checkpoint=True,
        mamba_track_interval=64,
    )
    result = slotsim.run(drafted, engine=release, trace=True)
    assert result.findings == ()
    assert result.outputs["a"] == continuation((42,) * 120, 20)
    assert "copy-on-write" in result.reached
    assert result.trace[-1].pools["checkpoint"][1] > 0
    decodes = [line for line in result.trace if line.station == "decode" and not line.detail]
    assert len(decodes) < 12


@pytest.mark.parametrize(
    ("key", "value", "first"), [("tree_core", "rust", "0.5.21"), ("page_size", 16, "0.5.18")]
)
def test_a_feature_runs_where_it_can_and_is_refused_elsewhere(release, key, value, first):
    if not since(release, first):
        with pytest.raises(slotsim.SlotsimError, match=f"SGLang {release} (has no|needs)"):
            slotsim.run(every_event(), engine=release, settings={key: value})
        return
    result = slotsim.run(every_event(), engine=release, settings={key: value})
    assert result.findings == ()
    assert result.info.tree_core == ("rust" if value == "rust" else "python")
    assert bool(result.info.unchecked) == (value == "rust")
