"""A log's arguments as a scenario's `[config]`."""

import re

from slotsim.backend.sglang.dialect.tiers import with_tiers
from slotsim.backend.sglang.features.disaggregation import MODE, OF_A_ROLE, RESERVE
from slotsim.backend.sglang.features.speculation import (
    ALGORITHM,
    BRANCHES,
    STEPS,
    TOKENS,
    WITH_DRAFT_MODEL,
    complete,
)
from slotsim.scenarios.logs.reading import Boot
from slotsim.scenarios.settings import Config, Model, Sim, pools_of

_USUAL_DRAFTS = 4
_USUAL_RESERVE = 512


def settings_of(boot: Boot, model: Model | None) -> Config:
    """With what the log's messages imply."""
    config = _with_speculation(boot.implied | boot.config, boot, model)
    config = with_tiers(config, is_whole=boot.all_arguments)
    config = _for_its_role(config, boot)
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


def _for_its_role(config: Config, boot: Boot) -> Config:
    """The arguments line has every role's arguments, and a decode server's tree as resolved."""
    unread = [pattern for side, pattern in OF_A_ROLE.items() if side != boot.role]
    unread += [MODE] if boot.role else ["disaggregation_decode_.*"]
    if boot.role == "decode":
        unread.append("disable_radix_cache")
        config = {RESERVE: _USUAL_RESERVE} | config
    return {key: value for key, value in config.items() if not re.fullmatch("|".join(unread), key)}


def _with_speculation(config: Config, boot: Boot, model: Model | None) -> Config:
    """An algorithm that slotsim cannot run is replaced by n-gram drafts of the same length."""
    own = {key: config.pop(key) for key in (ALGORITHM, STEPS, BRANCHES, TOKENS) if key in config}
    # The number of drafts has a value in some releases even while speculation is off.
    if ALGORITHM not in own and (boot.all_arguments or TOKENS not in own):
        return config
    own[ALGORITHM] = str(own.get(ALGORITHM, "")).upper()
    if own[ALGORITHM] not in WITH_DRAFT_MODEL:
        return config | {TOKENS: own.get(TOKENS) or _USUAL_DRAFTS}
    if not all(type(own[key]) is int for key in own.keys() - {ALGORITHM}):
        return config | own
    return config | complete(Sim(model=model or "mamba"), own)


def _is_for_another(key: str, model: Model | None) -> bool:
    """The arguments line has every model's arguments, and holding one would choose the model."""
    return any(
        pool in key.split("_") and pool not in pools_of(model or "") for pool in ("mamba", "swa")
    )
