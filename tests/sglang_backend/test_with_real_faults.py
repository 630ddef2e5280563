"""The shipped list names each fault of a published release, and no new bug that looks like one."""

import tomllib
from pathlib import Path

import pytest
from msgspec.structs import replace
from sglang_backend.listed import FAULTS, faults_of, run_as_release, run_with_edits
from sglang_backend.planted import NEWEST, in_worker
from sglang_backend.traffic import scenario, submit

import slotsim
from slotsim.backend import edits
from slotsim.backend.sglang.record import RECORD
from slotsim.sim.dispatch import run_on
from slotsim.sim.search.trials import states_of
from slotsim.sim.workers.kept import workers_for

pytestmark = pytest.mark.sglang

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "docs" / "sglang-findings"
WITNESSES = {fault.name: fault.witness for fault in FAULTS}


def cure_of(name):
    return next(fault.entry.cure for fault in FAULTS if fault.name == name)


def assert_is_named(name, case):
    findings = run_on(NEWEST, case, faults=FAULTS).findings
    assert {finding.name for finding in findings} == {name}
    assert all(finding.matches(case.expect) and not finding.injected for finding in findings)
    assert in_worker(run_with_edits, cure_of(name), case).findings == ()


@pytest.mark.parametrize("fault", faults_of(NEWEST.engine), ids=lambda fault: fault.name)
def test_a_witness_fails_from_clients_alone_under_its_name_and_passes_with_its_cure(fault):
    assert_is_named(fault.name, fault.witness)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("symptoms/*.toml")), ids=lambda path: path.stem)
def test_another_symptom_gets_the_name_of_its_fault(path):
    assert_is_named(path.name.partition(".")[0], slotsim.load(path))


def test_a_fault_is_named_although_its_cure_leaves_another_in_the_same_step():
    case = scenario(
        {"do": "open", "session": "chat"},
        submit("turn", "45", 2) | {"session": "chat"},
        {"do": "decode", "id": "turn"},
        {"do": "abort", "id": "turn"},
        enable_streaming_session=True,
        speculative_num_draft_tokens=3,
    )
    findings = run_on(NEWEST, case, faults=FAULTS).findings
    assert [each.kind for each in findings] == ["crash", "content"]
    assert findings[0].name == "aborted-turn-virtual-node"


def test_a_stall_is_named_although_its_cure_leads_to_another_stall():
    case = scenario(
        submit("warm", "50*33", 1),
        submit("long", "50*96", 1),
        sim={"model": "swa", "sliding_window": 64},
        max_running_requests=1,
        max_total_tokens=192,
        swa_full_tokens_ratio=0.5,
    )
    (finding,) = run_on(NEWEST, case, faults=FAULTS).findings
    assert finding.name == "own-prefix-fills-window"


@pytest.mark.slow
def test_a_stall_is_named_although_its_two_cures_lead_to_a_third_fault():
    case = scenario(
        submit("warm", "42*64 44", 1),
        {"do": "finish", "id": "warm"},
        {"do": "wait", "rounds": 4},
        {"do": "evict", "pool": "kv", "count": 4096, "side": "decode"},
        submit("hit", "42*64 43*57", 3),
        sim={"model": "swa", "disaggregated": True},
        page_size=64,
        prefill={"max_total_tokens": 1920, "swa_full_tokens_ratio": 0.1},
        decode={"disaggregation_decode_enable_radix_cache": True},
    )
    cures = [*cure_of("own-prefix-fills-window"), *cure_of("no-chunk-fits-window")]
    assert in_worker(run_with_edits, cures, case).findings[0].kind == "content"
    (finding,) = run_on(NEWEST, case, faults=FAULTS).findings
    assert (finding.kind, finding.name) == ("stall", "own-prefix-fills-window")


LOOK_ALIKES = {
    # It has all that checkpoint-off-page needs.
    "overshot-state-keyed-short": scenario(
        {"do": "open", "session": "chat"},
        submit("first", "45*4", 1) | {"session": "chat"},
        {"do": "finish", "id": "first"},
        submit("second", "45*4", 1) | {"session": "chat"},
        {"do": "finish", "id": "second"},
        submit("a", "41*60", 3),
        {"do": "finish", "id": "a"},
        submit("b", "42*60", 4),
        mamba_track_interval=64,
        mamba_radix_cache_strategy="extra_buffer",
        speculative_num_draft_tokens=4,
        enable_streaming_session=True,
        page_size=4,
    ),
    # A closing session's turn waits behind the prompt, as in session-blocks-queue.
    "fit-wants-64-more": scenario(
        {"do": "open", "session": "chat"},
        submit("first", "41*4", 1) | {"session": "chat"},
        {"do": "finish", "id": "first"},
        submit("long", "43*200", 1) | {"stop": [12]},
        submit("second", "41", 1) | {"session": "chat"},
        sim={"model": "full"},
        max_total_tokens=256,
        enable_streaming_session=True,
        page_size=4,
    ),
    "nothing-is-admitted": scenario(
        {"do": "open", "session": "chat"},
        submit("turn", "45", 1) | {"session": "chat"},
        max_running_requests=1,
        enable_streaming_session=True,
    ),
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_new_bug_that_looks_like_a_listed_fault_gets_no_name(name):
    changes = tomllib.loads((ROOT / "benchmarks" / "gate" / "tuning.toml").read_text())["changes"]
    change = next(each for each in changes if each["name"] == name)
    assert run_on(NEWEST, LOOK_ALIKES[name]).findings == ()
    planted = [edits.Edit(**edit) for edit in change["edits"]]
    findings = in_worker(run_with_edits, planted, LOOK_ALIKES[name]).findings
    assert {finding.name for finding in findings} == {None}


BESIDE_A_CURE = {
    "a stop comes one step late": (
        edits.Edit(
            file="sglang/srt/managers/req.py",
            old="self.finished_reason = FINISH_MATCHED_TOKEN(matched=token_id) "
            "self.finished_len = matched_pos + 1",
            new="self.request_finish(FINISH_MATCHED_TOKEN(matched=token_id))",
        ),
        scenario(submit("a", "50*200", 6) | {"stop": list(range(1, 32))}, sim={"model": "full"}),
    ),
    "a short chunk waits in a roomy window pool": (
        edits.Edit(
            file="sglang/srt/mem_cache/prefill_budget.py",
            old="self.page_size, ) return available if available > 0 else None",
            new="self.page_size); available *= available >= 16\n        return available or None",
        ),
        scenario(
            submit("long", "50*300", 1),
            sim={"model": "swa", "sliding_window": 64},
            max_total_tokens=512,
            swa_full_tokens_ratio=0.25,
            chunked_prefill_size=60,
        ),
    ),
    "a host-only checkpoint evicts nothing": (
        edits.Edit(
            file="sglang/srt/mem_cache/unified_cache/components/mamba.py",
            old="self.cache.evict_host(1, ComponentType.MAMBA) host_indices = host_pool.alloc(1)"
            " if host_indices is None: raise",
            new="raise",
        ),
        scenario(
            *(submit(prompt, prompt, 1) for prompt in ("51", "52", "53")),
            sim={"host_only_states": True},
            **WITNESSES["host-state-never-waits"].config,
        ),
    ),
    "an unchunked first turn is charged two spare pages": (
        edits.Edit(
            file="sglang/srt/mem_cache/prefill_budget.py",
            old="sliding_window_size) + page_size )",
            new="sliding_window_size) + 2 * page_size )",
        ),
        scenario(
            {"do": "open", "session": "chat"},
            submit("turn", "43*62", 4) | {"session": "chat"},
            sim={"model": "swa", "sliding_window": 16},
            max_total_tokens=384,
            swa_full_tokens_ratio=0.5,
            page_size=64,
            chunked_prefill_size=-1,
            enable_streaming_session=True,
        ),
    ),
}


@pytest.mark.parametrize("name", BESIDE_A_CURE)
def test_a_cure_does_not_reach_a_new_bug_beside_its_fault(name):
    edit, case = BESIDE_A_CURE[name]
    assert run_on(NEWEST, case).findings == ()
    assert {each.name for each in in_worker(run_with_edits, [edit], case).findings} == {None}


GATE_BENCHMARK = ROOT / "benchmarks" / "gate"
HELD_OUT = tomllib.loads((GATE_BENCHMARK / "changes.toml").read_text())["changes"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "bug", [each for each in HELD_OUT if not each["harmless"]], ids=lambda each: each["name"]
)
def test_each_bug_of_the_gates_benchmark_fails_a_scenario_that_the_release_passes(bug):
    witness = slotsim.load(GATE_BENCHMARK / "witnesses" / f"{bug['name']}.toml")
    assert run_on(NEWEST, witness).findings == ()
    planted = [edits.Edit(**edit) for edit in bug["edits"]]
    assert {each.name for each in in_worker(run_with_edits, planted, witness).findings} == {None}


def test_a_fault_gets_no_name_on_a_release_that_is_not_listed_for_it():
    case = WITNESSES["aborted-turn-virtual-node"]
    assert {each.name for each in in_worker(run_as_release, "0.5.23", case).findings} == {None}


@pytest.mark.slow
def test_a_variable_that_sglang_sets_for_one_model_does_not_reach_the_next_run():
    """For a window with states, 0.5.18 switches every later engine to another tree."""
    target, case = replace(NEWEST, engine="0.5.18"), WITNESSES["store-source-split"]
    run_on(target, WITNESSES["checkpoint-outgrows-window"])
    assert run_on(target, case).findings == ()


def test_the_page_has_a_row_and_a_scenario_for_each_fault():
    page = FOLDER.with_suffix(".md").read_text()
    assert [name for name in WITNESSES if f"| `{name}` |" not in page] == []
    assert {path.stem: slotsim.load(path) for path in FOLDER.glob("*.toml")} == WITNESSES


@pytest.mark.slow
@pytest.mark.parametrize("release", RECORD.releases)
def test_a_release_has_the_faults_that_are_listed_for_it_and_no_other(release):
    target, listed = replace(NEWEST, engine=release), faults_of(release)
    states = states_of(workers_for(target), FAULTS)
    present = [name for name, state in states.items() if state == "present"]
    assert present == [fault.name for fault in listed]
    for fault in (each for each in listed if each.entry.releases[-1] == release != NEWEST.engine):
        findings = run_on(target, fault.witness, faults=FAULTS).findings
        assert {finding.name for finding in findings} == {fault.name}
