"""Compare the KV that a draft model has just read with what the target's own KV says it must be.

One difference is SGLang's design. It keys a tree by pairs of tokens for the draft's sake, but not
where the model has states, which cannot go back by one token. There a cached slot keeps the draft
KV of whichever token followed it first, which shows where two requests part.
"""

from typing import Any

import numpy as np

from slotsim.backend.sglang.census.holders import record_of
from slotsim.backend.sglang.model.storage import Array, KeyValues, on_host
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.invariants.violation import Violation, slots
from slotsim.tokens import MODULUS, next_token, term


class DraftComparison:
    def __init__(self, stepper: Stepper, *, has_states: bool) -> None:
        self._stepper, self._has_states = stepper, has_states
        self._target = stepper.attention.layout.full_attention()
        runner = stepper.scheduler.draft_worker.draft_worker.draft_runner
        self._draft: KeyValues = runner.attn_backend.kv
        self._page_tokens = stepper.reader.pools["kv"].unit
        self._prompts = stepper.frontend.computed_prompts

    def before_forward(self) -> None:
        for name, request in self._stepper.requests.items():
            if self._has_states and name not in self._prompts:
                tokens = np.array(request.origin_input_ids, dtype=np.int64)
                self._prompts[name] = term(tokens, np.arange(len(tokens)))

    def before_verify(self, batch: Any) -> None:
        stepper, lengths = self._stepper, batch.seq_lens.tolist()
        next_tokens = on_host(batch.input_ids).reshape(len(lengths), -1)[:, 0].tolist()
        prefixes = stepper.attention.prefix_slots(batch, lengths)
        for rid, slot_ids, token in zip(batch.rids, prefixes, next_tokens, strict=True):
            name = stepper.frontend.request_names[rid]
            # With overlap, a batch may still have a request whose end is being handled.
            if (request := stepper.requests.get(name)) is not None:
                stepper.reach({"draft-kv-compared": True, "draft-after-hit": request.cached_tokens})
                cached = max(record_of(request).cache_protected_len, request.cached_tokens)
                # Prefill sends its tree's slots, and does not say which it had given to the tree.
                from_tree = len(slot_ids) if stepper.frontend.receives_kv else cached
                self._compare(name, slot_ids, token, from_tree)

    def _compare(self, name: str, slot_ids: Array, token: int, cached: int) -> None:
        terms = np.append(self._target.terms(slot_ids), term(token, len(slot_ids)))
        wrong_prefix = self._draft.hashes(slot_ids) != terms[:-1].cumsum() % MODULUS
        wrong_token = self._draft.terms(slot_ids) != terms[1:]
        if wrong_token[:cached].any():
            forks = (at for prompt in self._prompts.values() for at in _forks(terms, prompt))
            wrong_token[[at for at in forks if 0 <= at < min(cached, len(slot_ids))]] = False
        if len(wrong := np.flatnonzero(wrong_prefix | wrong_token)):
            ids = tuple(np.unique(slot_ids[wrong] // self._page_tokens).tolist())
            cause = "another prefix" if wrong_prefix[wrong[0]] else "another next token"
            message = (
                f"the draft model's KV in {slots('kv', ids)} is wrong for request {name}: "
                f"at position {wrong[0]} of {len(slot_ids)}, it was made for {cause}"
            )
            found = Violation("content", "kv", ids, message, requests=(name,))
            self._stepper.attention.misread.append(found)


def _forks(terms: Array, prompt: Array) -> list[int]:
    """The positions in `terms` after which a request with this prompt may have another token."""
    length = min(len(terms), len(prompt))
    if len(differing := np.flatnonzero(terms[:length] != prompt[:length])):
        return [int(differing[0]) - 1]
    hashes = terms.cumsum()[length - 1 : -1] % MODULUS
    answer = term(next_token(hashes), np.arange(length, len(terms)))
    return [length - 1, *(np.flatnonzero(terms[length:] != answer)[:1] + length - 1).tolist()]
