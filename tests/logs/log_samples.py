"""Logs written for these tests, in each wording that SGLang has used, with their right readings."""

import io

from slotsim.backend import registry
from slotsim.scenarios.logs import read_stream

KV = "[full] total=4096, available=96, evictable=4000, protected=0, session_held=0, uncached=0"
MAMBA = "[mamba] total=40, available=11, evictable=28, protected=0, session_held=0, uncached=0"
LEAK = (
    f"ValueError: pool memory leak detected! {KV}\n"
    f"{MAMBA}, leaked_full_pages=None, leaked_mamba_pages={{33}}\n"
)
OLD = "ValueError: token_to_kv_pool_allocator memory leak detected! "
ARGUMENTS = (
    "[2026-05-01 10:00:00] server_args={'model_path': '/models/m', 'port': 30001, "
    "'api_key': 'sk-hush', 'tp_size': 2, 'page_size': 1, 'max_running_requests': None, "
    "'cuda_graph': {'decode': {'sizes': [1, 2], 'page_size': 99}}, 'schedule_policy': 'fcfs', "
    "'_private': 1, 'chunked_prefill_size': 8192, 'mamba_radix_cache_strategy': 'extra_buffer'}\n"
)
POOLS = "".join(
    f"[2026-05-01 10:00:09 TP{rank}] Mamba Cache is allocated. max_mamba_cache_size: 40, conv\n"
    f"[2026-05-01 10:00:09 TP{rank}] KV Cache is allocated. dtype: bf16, #tokens: 4096, K size\n"
    for rank in (0, 1)
) + (
    "[2026-05-01 10:00:10 TP0] max_total_num_tokens=4096, chunked_prefill_size=2048, "
    "max_prefill_tokens=16384, max_running_requests=8, context_len=8192, available_gpu_mem=3.1 GB\n"
)
BATCH = (
    "[2026-05-01 10:01:00 TP0] Prefill batch, #new-seq: 1, #new-token: 812, #cached-token: 256, "
    "full token usage: 0.01, mamba usage: 0.10, #running-req: 2, #queue-req: 5\n"
)
WHOLE = ARGUMENTS + POOLS + BATCH + LEAK
GATED = (
    "09:00:01 station=alloc_cow rid=earlier mamba_slot=[5] site=match\n"
    "09:00:02 station=alloc_cow rid=abc123 mamba_slot=[5] site=match\n"
    "09:00:02 station=alloc rid=other mamba_slot=[6] site=alloc\n"
    "09:00:02 LENGTH-GATE rid=abc123 uncached=9000 limit=4000\n"
    "on_idle [mamba] total=20, available=3, evictable=16, leaked_mamba_pages={5}\n"
)

# name: text, verdict, pool, delta, leaked ids
SAMPLES = {
    "second pool is off": (LEAK, "leak", "mamba", -1, (33,)),
    "whole boot": (WHOLE, "leak", "mamba", -1, (33,)),
    "station lines": (GATED, "leak", "mamba", -1, (5,)),
    "surplus": (LEAK.replace("=11", "=14"), "surplus", "mamba", 2, None),
    "ids include a session's": (
        MAMBA.replace("=11", "=9").replace("held=0", "held=2") + ", leaked_mamba_pages={1, 2, 3}",
        *("leak", "mamba", -1, None),
    ),
    "headline last": (
        "UserWarning: Warning: available_size=900, max_total_num_token=1000\n"
        "KV cache pool leak detected!",
        *("leak", "kv", -100, None),
    ),
    "old request rows": (
        "Warning: available req slots=62, total slots=64\nMemory pool leak detected!",
        *("leak", "req", -2, None),
    ),
    "available includes evictable": (
        f"{OLD}available_size=1032, protected_size=0, self.max_total_num_tokens=1000\n"
        "self.token_to_kv_pool_allocator.available_size()=832\n"
        "self.tree_cache.evictable_size()=200\n2026-01-01 a later line",
        *("surplus", "kv", 32, None),
    ),
    "flat terms": (
        f"{OLD}self.max_total_num_tokens=1000, available_size=100, evictable_size=880, "
        "protected_size=0, session_held=4",
        *("leak", "kv", -16, None),
    ),
    "old mamba, with the reserved id": (
        f"{OLD}full_available_size=10, full_evictable_size=90, "
        "self.token_to_kv_pool_allocator.size=100, self.tree_cache.full_protected_size()=0\n"
        "mamba_available_size=5, mamba_evictable_size=4, self.req_to_token_pool.mamba_pool.size=10,"
        " self.tree_cache.mamba_protected_size()=0, leaked_mamba_pages={0, 8}",
        *("leak", "mamba", -1, (8,)),
    ),
    "old window": (
        f"{OLD}full_leaked=0, swa_leaked=8\nself.full_tokens_per_layer=100, "
        "full_available_size=60, full_evictable_size=30, full_protected=0, session_held_full=10\n"
        "self.swa_tokens_per_layer=80, swa_available_size=70, swa_evictable_size=2, "
        "swa_protected=0, session_held_swa=0",
        *("leak", "swa", -8, None),
    ),
    "busy check": (
        'assert not leak, f"SWA Pool Mem Leak Detected! {swa_msg}"\nStateCheckError: Window Pool '
        "Mem Leak Detected! ['[window_128] total=512, available=100, evictable=300, protected=50, "
        "session_held=0, uncached=78']",
        *("surplus", "swa", 16, None),
    ),
    "zero terms left out": (
        "[mamba] total=30, available=29, leaked_mamba_pages={4}",
        *("leak", "mamba", -1, (4,)),
    ),
    "old busy check": (
        "AssertionError: Mem Leak Detected! total_tokens=990 vs self.max_total_num_tokens=1000",
        *("leak", "kv", -10, None),
    ),
    "int8 checkpoints": (
        "pool memory leak detected! [mamba-active] total=8, available=8, evictable=0\n"
        "[mamba-int8] total=16, available=3, evictable=11, protected=0",
        *("leak", "checkpoint", -2, None),
    ),
    "port's names": (
        f"{OLD}\n[dp=1] expected=640, avail=512, evict=64, protected=0",
        *("leak", "kv", -64, None),
    ),
    "fork's terms": (
        "[full] total=100, available=50, evictable=20, withheld=33, double_owned=2, "
        "free_and_cached=2",
        *("surplus", "kv", 1, None),
    ),
    "request rows": (
        "req_to_token_pool memory leak detected!available_size=5, session_held=1, total_size=8",
        *("leak", "req", -2, None),
    ),
    "row states": (
        "req_to_token_pool memory leak detected! ACTIVE rows while idle: rows={'FREE': 6, "
        "'ACTIVE': 1, 'PARKED': 1, 'HELD': 0}, free_list=6, session_held=1",
        *("leak", "req", -1, None),
    ),
    "thousands": (
        "[full] total=758,528, available=707,584, evictable=50,943",
        "leak",
        "kv",
        -1,
        None,
    ),
    "double free": (
        "KV double free: sub-pool 0 has 3 duplicate pages.",
        "surplus",
        "kv",
        None,
        None,
    ),
    "no state": ("AssertionError: Can not alloc mamba cache", "exhaustion", "mamba", None, None),
    "no rows": (
        "RuntimeError: alloc_req_slots runs out of memory. available_size()=0, num_reqs=3,",
        *("exhaustion", "req", None, None),
    ),
    "no window tokens": (
        "RuntimeError: Decode out of memory. Try to lower your batch size.\n"
        "Try to allocate 64 tokens.\n"
        "Available full tokens: 900 (full_available_size=10 + full_evictable_size=890)\n"
        "Available swa tokens: 12 (swa_available_size=12 + swa_evictable_size=0)",
        *("exhaustion", "swa", None, None),
    ),
    "a shared page": (
        "AssertionError: segment at 64 shares a page with the one ending at 70",
        *("surplus", "kv", None, None),
    ),
    "a state freed twice": (
        "AssertionError: double free? mamba_index is None",
        *("surplus", "mamba", None, None),
    ),
    "a window's pages freed twice": (
        "KV double free: sub-pool 1 has 3 duplicate pages.",
        *("surplus", "swa", None, None),
    ),
    "a guard with no count": (
        "AssertionError: Mamba release hit lock_ref=0 on node 12",
        *("crash", "mamba", None, None),
    ),
    "routine lines": (f"[Mem Check (BUSY)] {KV}\n" * 3, "balanced", None, 0, None),
}

UNDECIDED = {
    "only the pool that balances": f"ValueError: pool memory leak detected! {KV}",
    "cut short": "ValueError: pool memory leak detected! [full] total=4096, available=96, ev",
    "busy, cut short": "Full Pool Mem Leak Detected! [full] total=9, available=1, evictable=2,",
    "no counts": "ValueError: pool memory leak detected!",
    "watchdog dump": f"Scheduler debug info:\nscheduler.cur_batch.batch_size()=3\n{KV}\n{MAMBA}",
    "watchdog dump's tail": f"{MAMBA}\nScheduler watchdog timeout (self.watchdog_timeout=300)",
    "watchdog dump after its timeout": f"Watchdog timeout (300 s)\n{MAMBA}",
    "slack": KV.replace("=96", "=64") + ", dcp_physical_page_slack_allowed=True",
    "ring": "[swa] unified ring (leak-check skipped): available=1, evictable=2, total=64",
    "a term that could close the gap": f"{MAMBA}, quarantined=1",
    "rounded": "[full] total=4096, available=1.5k, evictable=2000",
    "decode server": "server_args={'disaggregation_mode': 'decode'}\n"
    "req_to_token_pool memory leak detected!available_size=12, session_held=0, total_size=8",
    "retraction": "Decode out of memory happened. #retracted_reqs: 1",
    "device memory": "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.",
    "another program": "disk check: total=100, available=3\nasyncio: resource leak detected",
    "a prompt that quotes the error": "Receive: obj=Input(text='Can not alloc mamba cache?')",
    "boot only": ARGUMENTS + POOLS,
}


def read(log, **options):
    data = log if isinstance(log, bytes) else log.encode()
    return read_stream(io.BytesIO(data), "the log", registry.dialects(), **options)


def outcome(log):
    boot = read(log).boot
    return boot.symptom.verdict, boot.symptom.pool, boot.symptom.delta, boot.leaked_ids
