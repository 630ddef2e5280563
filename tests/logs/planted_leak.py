"""A plugin that plants a leak in SGLang 1.0.1: a state that the tree refuses is never freed."""

from slotsim.backend.sglang import source

TRAFFIC = """\
format = 1
title = "Two requests with one prompt offer the tree the same state"
events = [
  { do = "submit", id = "first", prompt = "7*700", generate = 8 },
  { do = "finish", id = "first" },
  { do = "submit", id = "one", prompt = "7*700 8*1500", generate = 8 },
  { do = "submit", id = "other", prompt = "7*700 8*1500", generate = 8 },
]

[sim]
idle_check = true

[config]
max_total_tokens = 65536
chunked_prefill_size = 8192
max_running_requests = 16
max_mamba_cache_size = 96
"""
"""A scenario that meets the leak in roomy pools, with SGLang's own check on."""


def _forget_a_refused_state(real, component, req, is_finished, insert_result=None, **others):
    if is_finished and insert_result is not None and req.kv.mamba_last_track_seqlen is not None:
        insert_result.mamba_exist = False
    return real(component, req, is_finished, insert_result, **others)


def _lose_the_parameters(real, cache, parameters):
    return real(cache, None if cache.full_evictable_size() else parameters)


def plant_a_crash():
    """Once the tree holds something, a match fails with no message of SGLang's own."""
    place = "mem_cache.unified_radix_cache:UnifiedRadixCache.match_prefix"
    source.wrap(place, around=_lose_the_parameters)


def plant():
    place = "mem_cache.unified_cache.components.mamba:MambaComponent.cleanup_after_caching_req"
    source.wrap(place, around=_forget_a_refused_state)
