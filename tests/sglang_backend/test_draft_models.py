"""EAGLE and NEXTN through SGLang's own worker, and the check of the draft's KV."""

import pytest
from sglang_backend import layouts
from sglang_backend.planted import in_worker
from sglang_backend.traffic import finish, scenario, submit

import slotsim
from slotsim.backend.sglang import features
from slotsim.backend.sglang.record import RECORD
from slotsim.scenarios.settings import Sim
from slotsim.tokens import continuation

pytestmark = pytest.mark.sglang

FORK = (submit("a", "42*64 43*10", 9), finish("a"), submit("b", "42*64 44*70", 30))
TREE = {"speculative_num_steps": 3, "speculative_eagle_topk": 3, "speculative_num_draft_tokens": 6}
DRAFTS = [
    ("mamba", {"speculative_algorithm": "NEXTN", "tp_size": 2, "page_size": 64}),
    ("full", {"speculative_algorithm": "EAGLE", "page_size": 4, **TREE}),
    ("swa", {"speculative_algorithm": "EAGLE3", "disable_overlap_schedule": True}),
    ("mla", {"speculative_algorithm": "NEXTN", "speculative_num_steps": 1}),
    ("mla+mamba", {"speculative_algorithm": "NEXTN", **TREE}),
    ("swa+mamba", {"speculative_algorithm": "EAGLE", "swa_full_tokens_ratio": 0.5}),
]
CORE = "sglang/srt/mem_cache/unified_cache/unified_tree_core.py"
COMMON = "sglang/srt/speculative/eagle_worker_common.py"


def forked(model, **config):
    sim = {"model": model, "accept": [1, 3, 0, 2]}
    return scenario(*FORK, sim=sim, chunked_prefill_size=64, mamba_track_interval=64, **config)


def edited(file, old, new, case):
    return in_worker(layouts.edited, [{"file": file, "old": old, "new": new}], case)


@pytest.mark.parametrize(
    "release", [pytest.param(r, marks=pytest.mark.slow) for r in RECORD.releases[:-1]] + ["1.0.1"]
)
def test_each_model_runs_clean_with_a_draft_whose_kv_is_compared(release):
    for model, config in DRAFTS:
        result = slotsim.run(forked(model, **config), engine=release)
        assert result.findings == (), model
        assert result.outputs["b"] == continuation((42,) * 64 + (44,) * 70, 30)
        assert {"draft-kv-compared", "draft-after-hit"} <= set(result.reached)
        assert ("draft-branch-accepted" in result.reached) == ("speculative_eagle_topk" in config)


def test_draft_tokens_alone_still_mean_n_grams():
    result = slotsim.run(forked("full", speculative_num_draft_tokens=4), engine="1.0.1")
    assert result.findings == ()
    assert "draft-kv-compared" not in result.reached


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        (
            CORE,
            "params.is_eagle and TREE_STATE not in self._family_slot_ids",
            "False",
            "position 63 of 134, it was made for another next token",
        ),
        (
            COMMON,
            "logits_output.hidden_states, accept_index, bs,",
            "logits_output.hidden_states, accept_index * 0, bs,",
            "it was made for another prefix",
        ),
    ],
)
def test_wrong_draft_kv_is_found_though_every_token_is_right(file, old, new, words):
    case = forked("full", speculative_algorithm="EAGLE", **TREE)
    assert slotsim.run(case, engine="1.0.1").findings == ()
    (finding,) = edited(file, old, new, case).findings
    assert (finding.kind, finding.pool) == ("content", "kv")
    assert words in finding.message


def test_a_branch_whose_kv_does_not_move_gives_wrong_contents():
    case = forked("full", speculative_algorithm="EAGLE", **TREE)
    result = edited(
        COMMON, "accept_index, accept_lens - 1,", "accept_index, accept_lens * 0,", case
    )
    assert result.findings[0].kind == "content"


def test_with_states_a_cached_slot_may_be_for_another_next_token_only_at_a_fork():
    """Only `b` verifies. Its hit ends in such a slot by design, but has a chunk's end inside."""
    events = submit("a", "42*128", 1), finish("a"), submit("b", "42*128 44*5", 9)
    config = {"chunked_prefill_size": 64, "disable_overlap_schedule": True}
    case = scenario(*events, speculative_algorithm="NEXTN", **config)
    result = slotsim.run(case, engine="1.0.1")
    assert result.findings == ()
    assert "draft-after-hit" in result.reached
    file, old = "sglang/srt/speculative/eagle_utils.py", "batch.chunked_req_next_prompt_token"
    (finding,) = edited(file, old, "None", case).findings
    assert "request b: at position 63 of 133, it was made for another next token" in finding.message


def test_with_states_a_prompt_may_part_from_a_cached_answer():
    answer = " ".join(map(str, continuation((42,) * 60, 4)))
    events = submit("a", "42*60", 9), finish("a"), submit("b", f"42*60 {answer} 44*5", 9)
    case = scenario(*events, speculative_algorithm="NEXTN", mamba_track_interval=64)
    result = slotsim.run(case, engine="1.0.1")
    assert result.findings == ()
    assert "draft-after-hit" in result.reached


@pytest.mark.parametrize(
    ("model", "given", "sizes"),
    [
        ("mamba", {}, (3, 1, 4)),
        ("full", {}, (5, 4, 8)),
        ("full", {"speculative_num_draft_tokens": 3}, (2, 1, 3)),
        ("mamba", {"speculative_num_steps": 2, "speculative_num_draft_tokens": 9}, (2, 1, 3)),
        ("mamba", TREE, (3, 3, 6)),
    ],
)
def test_the_sizes_of_a_draft_follow_from_any_one(model, given, sizes):
    full = features.complete(Sim(model=model), {"speculative_algorithm": "NEXTN", **given})
    assert tuple(full[key] for key in TREE) == sizes


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"speculative_algorithm": "DFLASH"}, "speculative_algorithm cannot be 'DFLASH'"),
        ({"speculative_algorithm": "EAGLE", "dcp_size": 2, **TREE}, "move between ranks"),
        ({"speculative_num_steps": 3}, "is for a draft model"),
        ({"speculative_algorithm": "EAGLE", **TREE, "speculative_num_steps": 1}, "at most 4"),
    ],
)
def test_what_cannot_draft_is_refused(config, words):
    with pytest.raises(slotsim.SlotsimError, match=words):
        slotsim.run(forked("full", **config), engine="1.0.1")
