"""Speculative decoding, where a forward verifies several drafted tokens at once.

A scenario that names no algorithm has n-gram drafts. The others have a draft model, with KV.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.generate.geometry import Theme
from slotsim.scenarios.settings import Config, Sim, pools_of

ALGORITHM, TOKENS = "speculative_algorithm", "speculative_num_draft_tokens"
STEPS, BRANCHES = "speculative_num_steps", "speculative_eagle_topk"
WITH_DRAFT_MODEL = ("EAGLE", "EAGLE3", "NEXTN")
MAX_BRANCHES = 16

SETTINGS: dict[str, Any] = {
    ALGORITHM: Literal["NGRAM", "EAGLE", "EAGLE3", "NEXTN"],
    STEPS: Annotated[int, Meta(ge=1, le=63)],
    BRANCHES: Annotated[int, Meta(ge=1, le=MAX_BRANCHES)],
}
CPU_ONLY = (ALGORITHM,)
THEMES = {
    "eagle": Theme("eagle|bigram|nextn|mtp", {ALGORITHM: ("EAGLE", "NEXTN"), TOKENS: (4, 2, 3)}),
}


def has_draft_model(config: Mapping[str, Any]) -> bool:
    return config.get(ALGORITHM) in WITH_DRAFT_MODEL


def complete(sim: Sim, config: Config) -> Config:
    """SGLang wants all three sizes of a draft or none. Here the others follow from any one."""
    if ALGORITHM not in config:
        return config
    if not has_draft_model(config):
        return {TOKENS: 12, **config}
    if sim.model == "full" and not config.keys() & {STEPS, BRANCHES, TOKENS}:
        return config | {STEPS: 5, BRANCHES: 4, TOKENS: 8}  # As SGLang chooses for Llama.
    steps = int(config.get(STEPS, int(config.get(TOKENS, 4)) - 1))
    full: Config = {STEPS: steps, BRANCHES: 1, TOKENS: steps + 1, **config}
    return full | {TOKENS: steps + 1} if full[BRANCHES] == 1 else full  # SGLang's own correction.


def go_together(values: Mapping[str, Any]) -> bool:
    return not (
        (values.get(ALGORITHM) == "NGRAM" and values.get("enable_mixed_chunk"))
        or (values.get(BRANCHES, 1) > 1 and values.get("dcp_size", 1) > 1)
    )


def draw_last(draft: Draft) -> None:
    values, is_unified = draft.values, draft.values.get("enable_unified_memory")
    if TOKENS in values:
        has_states = "mamba" in pools_of(values.get("model", "mamba"))
        algorithms = ("NEXTN",) if has_states else ("EAGLE", "EAGLE3")
        draft.sometimes(ALGORITHM, 100 if is_unified else 60, algorithms)
    if not has_draft_model(values):
        return
    width = values.get(TOKENS, values.get(STEPS, 3) + 1)
    count = draft.dice.pick((0, 0, 1, 2, 3))
    draft.set("accept", lambda: tuple(draft.dice.below(width) for _ in range(count)))
    draft.sometimes("enable_mixed_chunk", 15)
    if width > 2 and STEPS not in values:
        draft.sometimes(BRANCHES, 35, (2, 3))
