"""vLLM's give-backs, and those that only a feature which slotsim lacks would run."""

from slotsim.backend.coverage.give_backs import GiveBacks, Lack

_IMAGES, _SCHEDULER = "images", "sched/scheduler.py"
_MANAGERS = "single_type_kv_cache_manager.py"

GIVE_BACKS = GiveBacks(
    # Locks of threads, a transport's handles, a policy's own books, and the GPU's memory itself.
    other_calls=r"^release$|handle|_release_(step|running|deferred_remote)|kv_cache_memory",
    lacks=(
        Lack(_IMAGES, "encoder_cache_manager.py"),
        Lack(
            _IMAGES, _SCHEDULER, ("Scheduler._free_encoder_inputs", "Scheduler._free_encoder_input")
        ),
        Lack(_IMAGES, _SCHEDULER, under="if request.has_encoder_inputs"),
        Lack("offloading to a tier past the host", "tiering/manager.py"),
        Lack("a client's hints on retention", "cpu/retention.py"),
        Lack("HiSparse", _MANAGERS, ("HiSparseSourceManager", "HiSparseResidentManager")),
        # Its one give-back hands on another pool's block, and only HiSparse mixes two pools.
        Lack("HiSparse", "core/block_pool.py", ("BlockPool.free_blocks",)),
        Lack("DFlash drafts", _MANAGERS, ("DFlashSlidingWindowManager",)),
    ),
)
