"""Run each feature on each release, and each pair of them on the newest: the table in sglang.md.

    python benchmarks/features/together.py [RELEASE ...]

It prints what did not run clean, and why. A feature that names no model gets one with states.
"""

import itertools
import sys

import slotsim
from slotsim.backend.sglang.record import RECORD
from slotsim.scenarios.settings import Model

MODELS = {model: {"model": model} for model in Model.__args__}
FEATURES = MODELS | {
    "pages": {"page_size": 16},
    "auto": {"max_running_requests": "auto"},
    "state ratio": {"mamba_full_memory_ratio": 2.0},
    "tp": {"tp_size": 2},
    "dcp": {"dcp_size": 2},
    "rust": {"tree_core": "rust"},
    "no radix cache": {"disable_radix_cache": True},
    "no_buffer": {"mamba_radix_cache_strategy": "no_buffer"},
    "int8": {"enable_int8_mamba_checkpoint": True},
    "mixed chunks": {"enable_mixed_chunk": True},
    "sessions": {"enable_streaming_session": True},
    "n-gram": {"speculative_algorithm": "NGRAM", "speculative_num_draft_tokens": 4},
    "draft model": {"speculative_algorithm": "NEXTN", "speculative_num_draft_tokens": 4},
    "draft tree": {
        "speculative_algorithm": "NEXTN",
        "speculative_num_steps": 2,
        "speculative_eagle_topk": 2,
        "speculative_num_draft_tokens": 4,
    },
    "host cache": {"enable_hierarchical_cache": True},
    "unified": {"enable_unified_memory": True},
}
HIT = [
    {"do": "submit", "id": "warm", "prompt": "42*130", "generate": 2},
    {"do": "finish", "id": "warm"},
    {"do": "submit", "id": "hit", "prompt": "42*130 43*9", "generate": 6},
]


def problem(release, names):
    settings = {"max_total_tokens": 2048}
    for name in names:
        settings |= FEATURES[name]
    if settings.get("model") == "swa+mamba":
        settings["swa_full_tokens_ratio"] = 0.5
    try:
        findings = slotsim.run({"events": HIT}, engine=release, settings=settings).findings
    except slotsim.SlotsimError as error:
        return f"refused: {str(error)[:160]}"
    return findings and f"FAILS: {findings[0].message[:160]}"


def main():
    for release in sys.argv[1:] or RECORD.releases:
        groups = [(name,) for name in FEATURES]
        if release == RECORD.releases[-1]:
            pairs = itertools.combinations(FEATURES, 2)
            groups += [(a, b) for a, b in pairs if not FEATURES[a].keys() & FEATURES[b].keys()]
        problems = {names: words for names in groups if (words := problem(release, names))}
        for names, words in problems.items():
            print(f"{release} {' with '.join(names)}: {words}")
        print(f"{release}: {len(groups) - len(problems)} of {len(groups)} ran clean", flush=True)


if __name__ == "__main__":
    main()
