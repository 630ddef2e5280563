"""Stalls that no release has, each planted by one edit. A worker imports them from here."""

import functools

from editing import planted

from slotsim.backend.edits import Edit
from slotsim.sim.blame import examine
from slotsim.sim.workers.kept import perform

_SCHEDULER = "sglang/srt/managers/scheduler.py"
_ADMISSION = "sglang/srt/managers/scheduler_components/prefill_admission.py"
_BUDGET = "sglang/srt/mem_cache/prefill_budget.py"

IN_SGLANG = {
    "rows-kept-back": (
        Edit(file=_SCHEDULER, old="self.get_admission_cap() - running_bs", new="0 - running_bs"),
        "num_allocatable_reqs <= 0",
    ),
    "full-flag-stuck": (
        Edit(
            file=_SCHEDULER,
            old="would stay shut. running_batch.batch_is_full = False",
            new="would stay shut.\n            running_batch.batch_is_full = True",
        ),
        "running_batch.batch_is_full",
    ),
    "row-test-off-by-some": (
        Edit(
            file=_SCHEDULER,
            old="if len(adder.can_run_list) >= self.get_num_allocatable_reqs(",
            new="if len(adder.can_run_list) + 99 >= self.get_num_allocatable_reqs(",
        ),
        "len(adder.can_run_list) + 99 >= self.get_num_allocatable_reqs(...)",
    ),
    "new-gate": (
        Edit(
            file=_ADMISSION,
            old="if self.chunked_req_waits: return AddReqResult.NO_TOKEN",
            new="if len(req.origin_input_ids) * 2 > 30: return AddReqResult.NO_TOKEN",
        ),
        "len(req.origin_input_ids) * 2 > 30",
    ),
    "replay-eats-chunk": (
        Edit(
            file=_ADMISSION,
            old="replay_len = self._replay_len(req, prefix_len) chunk_limit =",
            new="replay_len = 99999\n        chunk_limit =",
        ),
        "chunk_limit <= 0",
    ),
    "chunk-rounded-away": (
        Edit(
            file=_ADMISSION,
            old="extend_len = chunk_tokens_limit // self.page_size * self.page_size",
            new="extend_len = chunk_tokens_limit // 64 * 64",
        ),
        "extend_len <= 0",
    ),
    "continuation-rounded-away": (
        Edit(file=_ADMISSION, old="if new_len <= 0:", new="if new_len - 16 <= 0:"),
        "new_len - 16 <= 0",
    ),
    "pass-budget-spent": (
        Edit(
            file=_ADMISSION,
            old="if self.rem_input_tokens <= 0:",
            new="if self.rem_input_tokens > 0:",
        ),
        "self.rem_input_tokens > 0",
    ),
    "all-of-several": (
        Edit(
            file=_BUDGET,
            old="total_tokens + state_slots * self.state_slot_cost < self.remaining_total",
            new="all(total_tokens * times < self.remaining_total for times in (1, 999))",
        ),
        "total_tokens * times < self.remaining_total",
    ),
    "never-queued": (
        Edit(
            file=_SCHEDULER, old="or len(self.waiting_queue) == 0 ) and", new="or len([]) == 0) and"
        ),
        None,
    ),
}
"""Each with the source of the test that then refuses, or None where no test does."""


def examine_with(edit, scenario, engine):
    with planted([edit]):
        return examine(engine, scenario)


def examined(target, scenario):
    return perform(target, functools.partial(_examine, scenario), 120)


def _examine(scenario, engine):
    return examine(engine, scenario)
