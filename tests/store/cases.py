"""Scenarios in which a prompt comes back from the store."""

from sglang_backend.traffic import finish, scenario, submit

WARM = (42,) * 128
BACK = (*WARM, 43, 43, 43)
SETTLE = {"do": "wait", "ms": 4000}
STORED = (submit("warm", "42*128 44", 1), finish("warm"), SETTLE, {"do": "flush"})
RETURNS = submit("back", "42*128 43*3", 4)
AGAIN = (SETTLE, submit("again", "42*128 43*3", 4))
IN_READ = {"do": "transfer", "id": "back"}
ABORT = {"do": "abort", "id": "back"}


def fail(call, how="miss", **fields):
    return {"do": "fail", "call": call, "how": how, **fields}


def with_store(*events, model="full", policy="wait_complete", config=None, **sim):
    sizes = {"max_total_tokens": 1024, "page_size": 16, "hicache_storage_prefetch_policy": policy}
    if "mamba" in model:
        sizes["mamba_track_interval"] = 64
    if "swa" in model:
        sizes["swa_full_tokens_ratio"] = 0.75
    sim = {"model": model, "store": True, "prefetch_threshold": 16, **sim}
    return scenario(*events, sim=sim, **sizes | (config or {}))
