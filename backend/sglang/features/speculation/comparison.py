"""Compare the KV that a draft model has just read with what the target's own KV says it must be.

One difference is SGLang's design. It keys a tree by pairs of tokens for the draft's sake, but not
where the model has states, which cannot go back by one token. There a cached slot keeps the draft
KV of whichever token followed it first.
"""

from typing import Any

import numpy as np

from slotsim.backend.sglang.census.holders import record_of
from slotsim.backend.sglang.model.storage import Array, KeyValues, on_host
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.invariants.violation import Violation, slots
from slotsim.tokens import MODULUS, term


class DraftComparison:
    def __init__(self, stepper: Stepper, *, has_states: bool) -> None:
        self._stepper, self._has_states = stepper, has_states
        self._target = stepper.attention.layout.full_attention()
        runner = stepper.scheduler.draft_worker.draft_worker.draft_runner
        self._draft: KeyValues = runner.attn_backend.kv
        self._page_tokens = stepper.reader.pools["kv"].unit

    def before_verify(self, batch: Any) -> None:
        stepper, lengths = self._stepper, batch.seq_lens.tolist()
        next_tokens = on_host(batch.input_ids).reshape(len(lengths), -1)[:, 0].tolist()
        prefixes = stepper.attention.prefix_slots(batch, lengths)
        for rid, slot_ids, next_token in zip(batch.rids, prefixes, next_tokens, strict=True):
            name = stepper.frontend.request_names[rid]
            # With overlap, a batch may still have a request whose end is being handled.
            if (request := stepper.requests.get(name)) is not None:
                stepper.reach({"draft-kv-compared": True, "draft-after-hit": request.cached_tokens})
                cached = max(record_of(request).cache_protected_len, request.cached_tokens)
                self._compare(name, slot_ids, next_token, cached if self._has_states else 0)

    def _compare(self, name: str, slot_ids: Array, next_token: int, excused: int) -> None:
        """The first `excused` slots may have been made for another next token."""
        terms = self._target.terms(slot_ids)
        wrong_prefix = self._draft.hashes(slot_ids) != terms.cumsum() % MODULUS
        next_terms = np.append(terms[1:], term(next_token, len(slot_ids)))
        wrong_token = self._draft.terms(slot_ids) != next_terms
        wrong_token[:excused] = False
        if len(wrong := np.flatnonzero(wrong_prefix | wrong_token)):
            ids = tuple(np.unique(slot_ids[wrong] // self._page_tokens).tolist())
            cause = "another prefix" if wrong_prefix[wrong[0]] else "another next token"
            message = (
                f"the draft model's KV in {slots('kv', ids)} is wrong for request {name}: "
                f"at position {wrong[0]} of {len(slot_ids)}, it was made for {cause}"
            )
            found = Violation("content", "kv", ids, message, requests=(name,))
            self._stepper.attention.misread.append(found)
