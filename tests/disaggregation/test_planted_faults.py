"""Each check of two servers fails on a fault that is planted in SGLang, and names its server."""

import pytest
from disaggregation.cases import (
    ABORTED_IN_WRITE,
    CASES,
    CHUNKS,
    A,
    event,
    pair,
)
from sglang_backend.edited import run_edited
from sglang_backend.planted import NEWEST, in_worker
from sglang_backend.traffic import submit

from slotsim.backend.edits import Edit
from slotsim.sim.dispatch import run_on

pytestmark = pytest.mark.sglang


def edit(file, old, new):
    return Edit(file=f"sglang/srt/{file}.py", old=old, new=new)


PREFILL, DECODE = "disaggregation/prefill", "disaggregation/decode"
OFFLOADER = "disaggregation/decode_kvcache_offload_manager"
_FREES_ENTRY = "self.req_to_metadata_buffer_idx_allocator.free(idx) if not self._is_host"
_OUTGROWN = (submit("a", "42*50", 20), submit("b", "43*50", 20), event("decode", "a", times=16))
_ABORTED_IN_A_PAUSE = (
    event("pause", side="prefill", mode="in_place"),
    *(A, event("wait", rounds=4), event("abort", "a", side="decode"), event("wait", ms=70_000)),
)
_OFFLOADS = CASES["an offload that prefill reads"].scenario()

PLANTED = {
    "prefill keeps a metadata entry": (
        edit(PREFILL, "allocator.free(req.metadata_buffer_index)", "pass"),
        pair(A),
        ("leak", "meta", "prefill"),
    ),
    "a deferred release keeps the metadata entry": (
        edit(DECODE, _FREES_ENTRY, "if not self._is_host"),
        pair(*ABORTED_IN_WRITE),
        ("leak", "meta", "decode"),
    ),
    "a deferred release does not wait": (
        edit(DECODE, "is_ready = is_drained or now >= deadline", "is_ready = True"),
        pair(*ABORTED_IN_WRITE),
        ("double-owner", "kv", "decode"),
    ),
    "prefill never lets a sent request go": (
        edit(PREFILL, "if len(self.disagg_prefill_transfer_queue) == 0:", "if True:"),
        pair(A),
        ("stall", None, "prefill"),
    ),
    "decode is never told of the end": (
        edit(
            "disaggregation/mooncake/conn", "if len(polls) == req.required_dst_info_num:", "if 0:"
        ),
        pair(A, sim={"transfer_timeout_ms": 1000}),
        ("stall", None, "prefill"),
    ),
    "a failed write is never forgiven": (
        edit("disaggregation/mooncake/conn", "self.failed_sessions.discard(session_id)", "pass"),
        CASES["a write that lands after its failure"].scenario(),
        ("content", None, "decode"),
    ),
    "prefill never says that it has stopped": (
        edit(
            "disaggregation/common/conn",
            "if self._staging_outstanding.get(room, 0) > 0: return if room in",
            "if room or room in",
        ),
        pair(*ABORTED_IN_WRITE),
        ("hoard", "kv", "decode"),
    ),
    "prefill begins a write after the hold": (
        edit("disaggregation/mooncake/conn", "self._on_abort_notification(body)", "pass"),
        pair(*_ABORTED_IN_A_PAUSE, prefill={"chunked_prefill_size": 16}),
        ("double-owner", "kv", "decode"),
    ),
    "a write goes past the pool's end": (
        edit("disaggregation/mooncake/transport", "+ c.ranges[:, 1]", "+ c.ranges[:, 1] + 2**44"),
        pair(A),
        ("foreign-id", None, "decode"),
    ),
    "the state is not sent": (
        edit("disaggregation/mooncake/conn", "and not skip_state and is_request_peer", "and False"),
        pair(A, sim={"model": "mamba"}),
        ("content", None, "decode"),
    ),
    "a healthy write counts as failed": (
        edit("disaggregation/mooncake/transport", "if ret == 0:", "if ret:"),
        pair(A),
        ("content", None, "decode"),
    ),
    "a chunk is sent before its forward has ended": (
        edit(PREFILL, "elif computed and get_schedule().launches_before_result:", "elif False:"),
        CHUNKS.scenario({"latency_ms": {"forward": 20}}, page_size=16),
        ("race", "kv", "prefill"),
    ),
    "an abort keeps a backup's host slots": (
        edit("mem_cache/common", "if backup.host_indices is not None:", "if False:"),
        pair(*_OUTGROWN, event("abort_all"), decode={"max_total_tokens": 128}),
        ("leak", "host-kv", "decode"),
    ),
    "an offload keeps its host slots": (
        edit(OFFLOADER, "self.decode_host_mem_pool.free(host_indices)", "pass"),
        _OFFLOADS,
        ("leak", "host-kv", "decode"),
    ),
    "an offload copies the wrong page": (
        edit(OFFLOADER, "token_indices[start:end]", "token_indices[: end - start]"),
        _OFFLOADS,
        ("content", "host-kv", "decode"),
    ),
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_is_found_on_its_server(name):
    change, case, expected = PLANTED[name]
    control = run_on(NEWEST, case)
    assert control.findings == control.risks == ()
    first = in_worker(run_edited, [change], case).findings[0]
    assert (first.kind, first.pool, first.server) == expected
