"""Hoards, the Rust core's locks, the two cores and SGLang's own checks, on 1.0.1."""

import functools
import tomllib
from pathlib import Path

import pytest
from msgspec.structs import replace
from sglang_backend import edited
from sglang_backend.listed import FAULTS as LISTED_FAULTS
from sglang_backend.planted import NEWEST, in_worker
from sglang_backend.traffic import finish, scenario, submit

import slotsim
from slotsim.backend.edits import Edit
from slotsim.sim.dispatch import run_on
from slotsim.sim.workers.kept import perform

pytestmark = pytest.mark.sglang

LISTED = tomllib.loads((Path(__file__).parents[2] / "benchmarks/features/oracles.toml").read_text())
FAULTS = {each["name"]: [Edit(**edit) for edit in each["edit"]] for each in LISTED["fault"]}


def edit(file, old, new):
    return [Edit(file=f"sglang/srt/{file}.py", old=old, new=new)]


def run(changes, case):
    return in_worker(edited.run_edited, changes, case)


def clean(case):
    return slotsim.run(case, engine="1.0.1")


def with_sim(case, **keys):
    return replace(case, sim=replace(case.sim, **keys))


def hit(**sim):
    events = submit("warm", "42*64", 1), finish("warm"), submit("hit", "42*64 43", 2)
    return scenario(*events, sim=sim)


WINDOW = scenario(submit("a", "42*20", 40), sim={"model": "swa", "window_free_interval": 4})
LAZY = scenario(
    submit("a", "42*62", 12),
    mamba_radix_cache_strategy="extra_buffer_lazy",
    mamba_track_interval=64,
)
REFUSED = scenario(
    submit("warm", "42*64", 1),
    finish("warm"),
    submit("hit", "42*64 43", 2),
    {"do": "refuse", "id": "hit"},
)
DRAFTS = scenario(
    submit("a", "42*9", 12), sim={"model": "full", "accept": [0]}, speculative_num_draft_tokens=3
)
SESSION = scenario(
    submit("warm", "42*64", 1),
    finish("warm"),
    {"do": "open", "session": "chat"},
    submit("turn", "42*70", 2, session="chat"),
    finish("turn"),
    {"do": "wait", "rounds": 4},
    enable_streaming_session=True,
)
BOTH = {"compare_cores": True}
CASES = {
    "decode-keeps-window": (WINDOW, "hoard", "swa", "for its window"),
    "spent-state-kept": (LAZY, "hoard", "mamba", "for its state"),
    "refused-request-keeps-state": (REFUSED, "hoard", "mamba", "a request that waits"),
    "reserve-grows-with-each-verify": (DRAFTS, "hoard", "kv", "for its tokens"),
    "rust-keeps-window-lock": (hit(model="swa", tree_core="rust"), "counter", "swa", "protected"),
    "rust-takes-no-window-lock": (hit(model="swa", **BOTH), "lock", "swa", "the Python core has"),
    "rust-misses-last-page": (hit(**BOTH), "content", "kv", "the Python core finds 64"),
    "unlocked-leaf-not-evictable": (hit(model="full"), "crash", None, "Sanity check FAILED"),
    "idle-check-counts-sessions-prefix": (SESSION, "crash", None, "Leak Detected"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_planted_fault_is_red_and_the_release_green(name):
    case, kind, pool, words = CASES[name]
    finding = run(FAULTS[name], case).findings[0]
    assert (finding.kind, finding.pool) == (kind, pool)
    assert words in finding.message + finding.note
    assert clean(case).findings == ()


def test_a_kept_window_is_found_at_sglangs_own_interval_and_explained():
    case = scenario(submit("a", "42*20", 170), sim={"model": "swa"})
    (finding,) = in_worker(edited.examine_edited, FAULTS["decode-keeps-window"], case).findings
    assert (finding.kind, finding.station, finding.requests) == ("hoard", "decode", ("a",))
    assert finding.life[-1].after == "request a"


HARMLESS = {
    "a longer interval": (
        edit("mem_cache/kv/alloc/demand", "max(1, envs.SGLANG_SWA_EVICTION_INTERVAL.get())", "30"),
        WINDOW,
    ),
    "a longer interval in the batch alone": (
        edit(
            "managers/schedule_batch",
            "eviction_interval = window_retire_interval()",
            "eviction_interval = 7 * window_retire_interval()",
        ),
        WINDOW,
    ),
    "a wider reserve for drafts": (
        edit("mem_cache/allocation_sizing", "return 2 * write_len", "return 5 * write_len"),
        DRAFTS,
    ),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_more_slack_by_design_is_no_hoard(name):
    changes, case = HARMLESS[name]
    result = run(changes, case)
    assert result.findings == ()
    assert result.digest != clean(case).digest


@pytest.mark.slow
def test_an_old_release_with_an_interval_of_its_own_is_no_hoard():
    def kinds(old, new):
        work = functools.partial(
            edited.run_edited, edit("managers/schedule_batch", old, new), WINDOW
        )
        result = perform(replace(NEWEST, engine="0.5.20"), work, 120)
        return [each.kind for each in result.findings]

    assert kinds("max(1, envs.SGLANG_SWA_EVICTION_INTERVAL.get())", "128") == []
    assert kinds("self._evict_swa(req, req.seqlen - 1)", "pass") == ["hoard"]


@pytest.mark.slow
def test_a_finding_that_stacks_listed_faults_gets_a_name():
    case = slotsim.load(Path(__file__).with_name("stacked_faults.toml"))
    assert {each.name for each in run_on(NEWEST, case, faults=LISTED_FAULTS).findings} == {
        "checkpoint-off-page"
    }


def test_cores_that_evict_in_another_order_are_no_finding():
    case = scenario(
        *(step for name in "12" for step in (submit(name, f"{name}*20", 1), finish(name))),
        {"do": "evict", "pool": "kv", "count": 1},
        *(submit(f"{name} again", f"{name}*21", 1) for name in "12"),
        sim={"model": "swa"},
    )
    newest_first = edit("mem_cache/evict_policy", *NEWEST_FIRST)
    assert run(newest_first, case).digest != clean(case).digest
    compared = run(newest_first, with_sim(case, compare_cores=True))
    assert (compared.findings, compared.info.tree_core) == ((), "rust")


NEWEST_FIRST = (
    "class LRUStrategy(EvictionStrategy): def get_priority(self, node: TreeNode) -> float: "
    "return node.last_access_time",
    "class LRUStrategy(EvictionStrategy):\n    def get_priority(self, node):\n"
    "        return -node.last_access_time",
)


def test_only_the_comparison_sees_a_miss_and_its_finding_replays_from_a_file():
    name = "rust-misses-last-page"
    case = CASES[name][0]
    assert run(FAULTS[name], with_sim(case, compare_cores=False, tree_core="rust")).findings == ()
    saved = slotsim.loads(slotsim.dumps(case))
    assert run(FAULTS[name], saved).findings == run(FAULTS[name], case).findings != ()


def test_a_comparison_fails_on_the_python_core_if_that_fails_alone():
    result = run(FAULTS["unlocked-leaf-not-evictable"], hit(model="full", **BOTH))
    assert (result.verdict, result.info.tree_core) == ("fail", "python")


def test_probing_a_states_lock_does_not_change_what_the_rust_core_evicts():
    events = [submit(f"r{n}", f"{n % 5}*64 {n}*70", 2) for n in range(12)]
    case = scenario(*events, sim={"tree_core": "rust"}, max_mamba_cache_size=11)
    count, probed, unprobed = in_worker(edited.probed_and_unprobed, case)
    assert count and "eviction-mamba" in probed.reached
    assert (probed.findings, probed.digest) == ((), unprobed.digest)


def test_sglangs_own_checks_can_be_switched_off():
    for name in ("unlocked-leaf-not-evictable", "idle-check-counts-sessions-prefix"):
        assert run(FAULTS[name], with_sim(CASES[name][0], own_checks=False)).findings == ()


def test_our_finding_comes_first_where_a_flush_fails_sglangs_check_too():
    changes = edit(
        "managers/scheduler",
        "self.invariant_checker.run(CheckPhase.FLUSH)",
        "self.token_to_kv_pool_allocator.alloc(1); self.invariant_checker.run(CheckPhase.FLUSH)",
    )
    (finding,) = run(changes, scenario({"do": "flush"}, sim={"model": "full"})).findings
    assert (finding.kind, finding.station) == ("leak", "flush")
