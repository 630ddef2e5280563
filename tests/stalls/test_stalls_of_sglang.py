"""SGLang's listed stalls, and new ones, each print the refusing test and its numbers."""

import pytest
from msgspec.structs import replace
from sglang_backend.listed import faults_of
from sglang_backend.planted import NEWEST, in_worker
from stalls.new_stalls import IN_SGLANG, examine_with, examined

import slotsim
from slotsim.backend.code import code_of
from slotsim.backend.protocol import Target
from slotsim.reports.stalls import wait_lines

pytestmark = pytest.mark.sglang

LISTED = {
    "session-holds-last-row": ("_get_new_batch_prefill_raw", "0 <= 0", "req", "session chat"),
    "session-blocks-queue": ("_future_fits", "202 < 156", "kv", "session chat"),
    "prompt-in-last-page": ("_future_fits", "384 < 384", "kv", None),
    "own-prefix-fills-window": ("swa_never_fits", "127 >= 128", "swa", None),
    "chunks-fill-window": ("available_chunk_tokens", "0 > 0", "swa", "request long"),
    "chunk-locks-two-windows": ("available_chunk_tokens", "0 > 0", "swa", "request long"),
    "no-chunk-fits-window": ("check_prefill", "0 <= 0", "swa", None),
    "turn-chunks-keep-window": ("available_chunk_tokens", "0 > 0", "swa", "session chat"),
    "turn-charged-spare-page": ("swa_never_fits", "16 >= 51", "swa", "session chat"),
    "preallocation-never-fits": ("prealloc_fits", "136 <= 128", "kv", None),
}
"""On 1.0.1: the test's function and numbers, the pool that is short, and who has most of it."""

CHUNKED = slotsim.loads("""
events = [{ do = "submit", id = "a", prompt = "7*40", generate = 2 }]
sim = { model = "full" }
config = { chunked_prefill_size = 16 }
""")


def stalls_of(release):
    return [fault for fault in faults_of(release) if fault.entry.kind == "stall"]


def checked_wait(fault, release):
    """Its test is a comparison on that line of the release, and its numbers give its outcome."""
    target = Target(backend="sglang", engine=release)
    wait = examined(target, fault.witness).findings[0].wait
    for test in (*wait.earlier, wait.test):
        file, _, line = test.site.rpartition(":")
        text = (code_of(target).root / file).read_text().split("\n")[int(line) - 1]
        assert test.source.partition("(")[0].split()[0] in text, fault.name
        assert set(test.numbers) & set("<>") and eval(test.numbers) is test.outcome, fault.name
    return wait


@pytest.mark.parametrize("fault", stalls_of("1.0.1"), ids=lambda fault: fault.name)
def test_a_listed_stall_prints_its_test_and_numbers(fault):
    wait = checked_wait(fault, "1.0.1")
    printed = "\n".join(wait_lines(wait))
    assert wait.test.source in printed and wait.test.numbers in printed
    if fault.name in LISTED:
        function, numbers, pool, holder = LISTED[fault.name]
        assert (wait.test.function, wait.test.numbers) == (function, numbers)
        held = wait.pools[0].held
        assert wait.pools[0].pool == pool
        assert held[0].holder.endswith(holder) if holder else not held


@pytest.mark.parametrize("name", ["chunks-fill-window", "turn-chunks-keep-window"])
def test_the_rust_core_gets_the_same_explanation(name):
    """It does not tell which window slots are locked."""
    (witness,) = (fault.witness for fault in stalls_of("1.0.1") if fault.name == name)
    python, rust = (
        examined(NEWEST, replace(witness, sim=replace(witness.sim, tree_core=core)))
        .findings[0]
        .wait
        for core in ("python", "rust")
    )
    assert rust.test == python.test is not None
    ours, theirs = rust.pools[0], python.pools[0]
    assert (ours.pool, ours.free, ours.evictable) == ("swa", theirs.free, theirs.evictable)


@pytest.mark.slow
@pytest.mark.parametrize("release", ["0.5.18", "0.5.20"])
def test_the_stalls_of_an_old_release_are_explained(release):
    # Nothing refuses a chunk that runs again and again.
    refused = [fault for fault in stalls_of(release) if fault.name != "skipped-chunk-repeats"]
    waits = {fault.name: checked_wait(fault, release) for fault in refused}
    assert "num_allocatable_reqs" in waits["session-holds-last-row"].test.source
    assert waits["session-blocks-queue"].test.source.startswith("total_tokens")
    assert waits["own-prefix-fills-window"].test.function.endswith("never_fits")
    assert "chunk" in waits["chunk-locks-two-windows"].test.function


@pytest.mark.slow
@pytest.mark.parametrize("name", IN_SGLANG)
def test_a_new_stall_is_explained(name):
    edit, source = IN_SGLANG[name]
    wait = in_worker(examine_with, edit, CHUNKED).findings[0].wait
    assert (wait.request, wait.test and wait.test.source) == ("a", source)
