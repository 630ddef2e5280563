"""Where the stations are in each release of SGLang, newest first."""

_SCHEDULER = "managers.scheduler:Scheduler"
_BATCH = "managers.schedule_batch:ScheduleBatch"
_PARTS = "managers.scheduler_components"
_RESULTS = f"{_PARTS}.batch_result_processor:SchedulerBatchResultProcessor"
_TREE = "mem_cache.unified_radix_cache:UnifiedRadixCache"
_PLAIN_TREE = "mem_cache.radix_cache:RadixCache"

RECEIVE = (f"{_PARTS}.request_receiver:SchedulerRequestReceiver.recv_requests",)
INGEST = (f"{_SCHEDULER}.process_input_requests",)
ENQUEUE = (f"{_SCHEDULER}._add_request_to_queue",)
PLAN_PREFILL = (f"{_SCHEDULER}._get_new_batch_prefill_raw",)
MATCH = ("managers.scheduler:Req.init_next_round_input",)
ADMIT = (
    f"{_PARTS}.prefill_admission:PrefillAdder.add_one_req",
    "managers.schedule_policy:PrefillAdder.add_one_req",
)
GIVE_BACK = (f"{_SCHEDULER}._drop_unadmitted_match",)
ALLOCATE_PREFILL = (f"{_BATCH}.prepare_for_extend",)
PLAN_DECODE = (f"{_SCHEDULER}.update_running_batch",)
CHECK_DECODE = (f"{_BATCH}.check_decode_mem",)
ALLOCATE_DECODE = (f"{_BATCH}.prepare_for_decode",)
FORWARD = (f"{_SCHEDULER}.run_batch",)
PREFILL_RESULTS = (f"{_RESULTS}.process_batch_result_prefill",)
DECODE_RESULTS = (f"{_RESULTS}.process_batch_result_decode",)
DONATE = ("mem_cache.common:checkpoint_kv_cache", "mem_cache.common:maybe_cache_unfinished_req")
RELEASE = ("mem_cache.common:release_kv_cache",)
INSERT, PLAIN_INSERT = (f"{_TREE}.insert",), (f"{_PLAIN_TREE}.insert",)
EVICT, PLAIN_EVICT = (f"{_TREE}._evict", f"{_TREE}.evict"), (f"{_PLAIN_TREE}.evict",)
RETRACT = (
    f"{_PARTS}.request_retirer:RequestRetirer.retract",
    "managers.schedule_batch:release_req",
)
ABORT = (f"{_SCHEDULER}.abort_request",)
PAUSE = (f"{_SCHEDULER}.pause_generation",)
FLUSH = (f"{_SCHEDULER}.flush_cache",)
IDLE = (f"{_SCHEDULER}.on_idle",)
CLOSE = ("session.session_controller:SessionController._close",)

TOP = (f"{_SCHEDULER}.ingest_requests",)
PLAN = (f"{_SCHEDULER}.get_next_batch_to_run",)
RESULTS = (f"{_SCHEDULER}.process_batch_result",)
"""These three call stations, and are hooked only in place of one that is lost."""
