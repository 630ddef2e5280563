"""SGLang's write-after-read barrier taken out or moved, and scenarios that need it."""

import slotsim
from slotsim.backend.edits import Edit

SCHEDULER = "sglang/srt/managers/scheduler.py"
CALL = """# Fence result processing behind this forward's shared reads.
                self._apply_war_barrier()"""
TOP = """self.ingest_requests()
            if self.pause_state.paused:
                self._record_scheduler_state_for_paused_engine()
                continue

            process_last_batch_early ="""


def in_its_place(statement):
    return [Edit(file=SCHEDULER, old=CALL, new=statement)]


NO_BARRIER = in_its_place("pass")
AT_THE_TOP = [
    *NO_BARRIER,
    Edit(file=SCHEDULER, old=TOP, new=f"self.wait_for_launched_forward(); {TOP}"),
]
NO_WAIT_FOR_THE_SCHEDULER = [
    Edit(
        file=SCHEDULER,
        old="self.forward_stream.wait_stream(self.schedule_stream) if gpu_only_lens:",
        new="if gpu_only_lens:",
    )
]

_ONE_PREFIX = """
events = [
  { do = "submit", id = "a", prompt = "7*40 1*3", generate = 4 },
  { do = "submit", id = "b", prompt = "7*40 2*3", generate = 4 },
]
"""
SCENARIOS = {
    name: slotsim.loads(text)
    for name, text in {
        "row": """
events = [
  { do = "submit", id = "a", prompt = "1*20", generate = 30 },
  { do = "submit", id = "b", prompt = "2*20", generate = 30 },
  { do = "submit", id = "c", prompt = "3*20", generate = 2 },
  { do = "decode", id = "b" },
  { do = "abort", id = "b" },
]
sim = { model = "full" }
config = { max_running_requests = 2 }
""",
        "prefix": _ONE_PREFIX + 'sim = { model = "full" }',
        "window": _ONE_PREFIX + 'sim = { model = "swa" }',
        "int8": """
events = [{ do = "submit", id = "a", prompt = "7*200", generate = 2 }]
[config]
enable_int8_mamba_checkpoint = true
chunked_prefill_size = 64
hybrid_cache_checkpoints_level = 3
""",
    }.items()
}
