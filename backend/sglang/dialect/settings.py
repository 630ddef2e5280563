"""A log's arguments as a scenario's `[config]`."""

from slotsim.scenarios.logs.reading import Boot
from slotsim.scenarios.settings import Config, Model, pools_of

_USUAL_DRAFTS = 4
_DRAFTS = "speculative_num_draft_tokens"


def settings_of(boot: Boot, model: Model | None) -> Config:
    """With what the log's messages imply, and any speculation as the stand-in's drafts."""
    config = boot.implied | boot.config
    # The number of drafts has a value in some releases even while speculation is off.
    drafts = config.pop(_DRAFTS, None)
    if config.pop("speculative_algorithm", None) or (drafts and not boot.all_arguments):
        config[_DRAFTS] = drafts or _USUAL_DRAFTS
    sums = {one.pool: one for one in boot.symptom.sums}
    if "checkpoint" in (*sums, boot.symptom.pool):
        config.setdefault("enable_int8_mamba_checkpoint", True)
    elif "mamba" in sums and dict(sums["mamba"].terms).get("evictable"):
        config.setdefault("enable_int8_mamba_checkpoint", False)
    if boot.traffic.sessions:
        config.setdefault("enable_streaming_session", True)
    for pool, key in (("kv", "max_total_tokens"), ("mamba", "max_mamba_cache_size")):
        if pool in sums and (total := sums[pool].total):
            config.setdefault(key, total)
    return {key: value for key, value in config.items() if not _is_for_another(key, model)}


def _is_for_another(key: str, model: Model | None) -> bool:
    """The arguments line has every model's arguments, and holding one would choose the model."""
    return any(
        pool in key.split("_") and pool not in pools_of(model or "") for pool in ("mamba", "swa")
    )
