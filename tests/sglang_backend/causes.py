"""For each fault in docs/sglang-findings, an edit at its stated cause that makes it go away.

They show that the cause is SGLang's line and not a stand-in. They are not proposed fixes.
"""

from pathlib import Path

from sglang_backend.planted import STATES, edited

from slotsim.sim.runner import execute

FOLDER = Path(__file__).parents[2] / "docs" / "sglang-findings"

_FINISH = "session.streaming_session:StreamingSession.try_cache_finished_req"
EDITS = {
    "checkpoint-off-page": (
        "managers.schedule_batch:prefill_checkpoint_boundary",
        "if extend_len < checkpoint_grid:",
        "if extend_len < checkpoint_grid or prefix_len % checkpoint_grid:",
    ),
    "session-keeps-rejected-draft": (
        _FINISH,
        r"commit_finished\(target\)",
        "commit_finished(target - 1)",
    ),
    "retracted-turn-counts-as-finished": (
        _FINISH,
        r"req\.session\.finish_req\(req\)",
        "req.finished() and req.session.finish_req(req)",
    ),
    "aborted-turn-virtual-node": (
        f"{STATES}._select_finished_checkpoint",
        r"req\.last_node",
        "req.lock.node",
    ),
    "session-holds-last-row": (
        "managers.scheduler:Scheduler.get_num_allocatable_reqs",
        r"\+ num_held_rows",
        "+ num_held_rows + len(self.tree_cache.session.slots)",
    ),
    "session-blocks-queue": (
        "managers.scheduler:Scheduler._get_new_batch_prefill_raw",
        r"if res == AddReqResult\.NO_TOKEN:(?=\s+self\.prefill_admission_no_token)",
        "if not setattr(running_batch, 'batch_is_full', False): continue\n"
        "                    if True:",
    ),
    "prompt-in-last-page": (
        "mem_cache.prefill_budget:PrefillBudget._future_fits",
        r"< self\.remaining_total",
        "< self.remaining_total + self.page_size",
    ),
    "own-prefix-fills-window": (
        "mem_cache.prefill_budget:SWAPrefillBudget.swa_never_fits",
        r"= self\.allocator\.size_swa",
        "= self.remaining_window_tokens",
    ),
    "chunks-fill-window": (
        "mem_cache.prefill_budget:SWAPrefillBudget.available_chunk_tokens",
        r"available_tokens - self\.page_size",
        "available_tokens",
    ),
    "preempted-turn-keeps-row": (
        "managers.scheduler_components.prefill_admission:PrefillAdder.preempt_to_schedule",
        r"and r\.beam_group is None",
        "and r.beam_group is None and r.session is None",
    ),
    "abort-passes-length": (
        "managers.req:Req.update_finish_state",
        r"self\.to_finish = None",
        "self.to_finish = None; self.finished_len = len(self.output_ids) - new_accepted_len",
    ),
}


def run_without_cause(name, scenario, engine):
    with edited(*EDITS[name]):
        return execute(scenario, engine)
