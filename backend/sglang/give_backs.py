"""SGLang's give-backs, and those that only a feature which slotsim lacks would run."""

from slotsim.backend.coverage.give_backs import GiveBacks, Lack

_LINKER, _PIPELINE = "the external cache linker", "pipeline parallelism"
_BEAMS, _SHARDS, _WINDOWS = "beam search", "KV sharding", "a model with several windows"
_IMAGES, _AUXILIARY = "images", "a model with an auxiliary cache"
_SCHEDULER, _RETIRER = "managers/scheduler.py", "request_retirer.py"
_TREE, _CONTROLLER = "unified_radix_cache.py", "hybrid_cache_controller.py"
_STATIC, _UNIFIED = "static_kv_storage.py", "kv/storage.py"
_WITH_LINKER = "update_external_linker_load"

_LACKS = (
    Lack(_LINKER, "unified_cache_linker.py"),
    Lack(_LINKER, _TREE, under="if self.linker is not None"),
    Lack(_LINKER, "components/full.py", (f"FullComponent.{_WITH_LINKER}",)),
    Lack(_LINKER, "components/mamba.py", (f"MambaComponent.{_WITH_LINKER}",)),
    Lack(_LINKER, "components/swa.py", (f"SWAComponent.{_WITH_LINKER}",)),
    Lack(_LINKER, _STATIC, ("StaticKVStorage.release_taken",)),
    Lack(_LINKER, _UNIFIED, ("KVStorage.release_taken",)),
    Lack(
        _PIPELINE,
        _CONTROLLER,
        (
            "HybridCacheController._allocate_pp_prefetch_buffers",
            "HybridCacheController._free_pp_prefetch_state",
            "HybridCacheController.take_ready_pp_prefetch",
            "HybridCacheController.release_pp_prefetch",
            "HybridCacheController.pp_prefetch_command_thread_func",
        ),
    ),
    Lack(_PIPELINE, _CONTROLLER, under="if state.release_requested"),
    Lack(_PIPELINE, _TREE, under="pp_prefetch_command_group is not None"),
    Lack(_PIPELINE, "dynamic_chunk_sizer.py"),
    Lack(_BEAMS, _RETIRER, under="if req.beam_group is not None"),
    Lack(_BEAMS, _STATIC, ("StaticKVStorage.release_rows",)),
    Lack(f"{_BEAMS}, or {_AUXILIARY}", _STATIC, ("StaticKVStorage.free_tokens",)),
    Lack(_BEAMS, _UNIFIED, ("KVStorage.release_rows",)),
    Lack(f"{_BEAMS}, or {_AUXILIARY}", _UNIFIED, ("KVStorage.free_tokens",)),
    Lack(_SHARDS, _STATIC, under="if rotation_base is not None"),
    Lack(_SHARDS, "mem_cache/common.py", under="if rotation_base is not None"),
    Lack(_SHARDS, _CONTROLLER, under="if start_class is not None"),
    Lack(_WINDOWS, _TREE, under="if len(self.window_slots()) > 1"),
    Lack(_WINDOWS, _UNIFIED, ("KVStorage.free_row",)),
    Lack(_WINDOWS, "kv/alloc/chain.py", under="if len(self._windows) > 1"),
    Lack(
        _WINDOWS,
        "unified_tree_core.py",
        ("UnifiedTreeCore.dec_window_lock_only", "UnifiedTreeCore.dec_locks_below_windows"),
    ),
    Lack(_AUXILIARY, "mem_cache/allocation.py", under="alloc_aux_to_lengths"),
    Lack("DeepSeek V4's compressed pools", _TREE, under="if c128_allocator is not None"),
    Lack(_AUXILIARY, "memory_pool.py", under="if self._aux_cache is not None"),
    Lack("staged writes between servers", "staging_handler.py"),
    Lack(
        "receiving into decode's host pool", "decode.py", ("DecodePreallocQueue._pre_alloc_host",)
    ),
    Lack("switching a server's role", "role_switch.py"),
    Lack("detaching a store", "storage_attachment.py"),
    Lack("HiSparse", _RETIRER, under="self.hisparse_coordinator is not None"),
    Lack("the UniBoost schedule policy", _RETIRER, under="if self.release_observer is not None"),
    Lack("health checks", _SCHEDULER, ("Scheduler._ack_waiting_health_checks",)),
    Lack(_IMAGES, "req_types.py", ("MultimodalDataItem",)),
    Lack(_IMAGES, _SCHEDULER, under="if prefix_len and image_inputs.num_image_tokens"),
    Lack(_IMAGES, _SCHEDULER, ("Scheduler.release_uocr_doc",)),
    Lack(_IMAGES, _SCHEDULER, under="if self.uocr_runtime is not None"),
    Lack("grammars and sampling masks", "batch_result_processor.py", under="or grammar_rejected"),
    Lack("an NPU", "streaming_session.py", under="if is_npu()"),
)

GIVE_BACKS = GiveBacks(
    other_calls=(
        r"^release$|free_group|mm_inputs|features|proxies|occupation|layout|hisparse|host_resources"
    ),
    # The forward's own buffers, other hardware, other vendors' stores, and the image pipeline.
    other_files=(
        r"/(speculative|model_executor|storage|ascend|mori|nixl|encoder|sparsity|engram)/"
        r"|multimodal|mm_|embedding_cache|tokenizer|hisparse|page_interleave"
    ),
    lacks=_LACKS,
)
