"""Faults planted in SGLang 1.0.1's real functions, by editing their source in memory.

This runs in the worker that has SGLang loaded. Each edit keeps the file and the line numbers, and
is undone after one run, so that all of them share one import.
"""

import contextlib
import functools
import inspect
import pkgutil
import re
from pathlib import Path
from types import CodeType

from slotsim.backend.protocol import Target
from slotsim.sim.blame import examine
from slotsim.sim.workers.kept import perform

NEWEST = Target(backend="sglang", engine="1.0.1")

STATES = "mem_cache.unified_cache.components.mamba:MambaComponent"
FAULTS = {
    "refusal-leak": (
        "managers.scheduler:Scheduler._drop_unadmitted_match",
        r"kv_storage_of\(.*\)\.release_state_slot\(req\)",
        "req.kv.mamba_pool_idx = None",
    ),
    "donate-and-free": (
        f"{STATES}.cleanup_after_caching_req",
        "if request_slot_still_owned:",
        "if True:",
    ),
    "refused-donation-leak": (
        f"{STATES}.cleanup_after_caching_req",
        "if request_slot_still_owned:",
        "if False:",
    ),
    # The fork's swap at finish. Upstream's clean-up then spares that entry, now the fresh slot.
    "ping-pong-keep-leak": (
        f"{STATES}.prepare_for_caching_req",
        r"req\.kv\.mamba_ping_pong_track_buffer\[keep_idx\]\.unsqueeze\(-1\)\.clone\(\)",
        "self.cache.req_to_token_pool.donate_mamba_ping_pong_slot(req, self._alloc_mamba_slot())",
    ),
    "no-unlock": ("mem_cache.common:release_kv_cache", r"tree_cache\.unlock\(req\.lock\)", "pass"),
    "tail-freed-twice": (
        "mem_cache.common:release_kv_cache",
        r"tree_cache\.unlock\(req\.lock\)",
        "tree_cache.unlock(req.lock); "
        "tree_cache.free_kv_row(req.kv, [(req.kv.cache_protected_len, owned_kv_len)])",
    ),
    "total-not-updated": (
        f"{STATES}.acquire_component_lock",
        r"component_protected_size_\[ct\] \+= vlen",
        "component_protected_size_[ct] += 0",
    ),
    "state-not-copied": (
        f"{STATES}.prepare_for_caching_req",
        r"storage\.copy_state\(",
        "(lambda *_: None)(",
    ),
    "copy-on-write-forgotten": (
        f"{STATES}.finalize_match_result_in_cache",
        r"req\.kv\.mamba_cow_src_index = src_index",
        "pass",
    ),
    "window-freed-early": (
        "managers.schedule_batch:ScheduleBatch.maybe_evict_swa",
        r"req\.seqlen - 1",
        "req.seqlen + 8",
    ),
}


@contextlib.contextmanager
def edited(place, pattern, replacement):
    function = inspect.unwrap(pkgutil.resolve_name(f"sglang.srt.{place}"))
    real = function.__code__
    body, text = inspect.getsource(real), Path(real.co_filename).read_text()
    changed, count = re.subn(
        pattern, lambda found: replacement + "\n" * found[0].count("\n"), body, flags=re.DOTALL
    )
    assert count, f"{pattern} is not in {place}"
    module = compile(text.replace(body, changed), real.co_filename, "exec")
    function.__code__ = next(
        code for code in nested(module) if code.co_qualname == real.co_qualname
    )
    try:
        yield
    finally:
        function.__code__ = real


def nested(code):
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested(constant)


def examine_with(fault, scenario, engine):
    with edited(*FAULTS[fault]):
        return examine(engine, scenario)


def run_with(fault, scenario):
    return in_worker(examine_with, fault, scenario)


def in_worker(function, *arguments):
    """Call a function of an importable module with the newest release, as its last argument."""
    return perform(NEWEST, functools.partial(function, *arguments), 120)
