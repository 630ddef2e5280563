"""What marks a log or a launch command as vLLM's."""

from slotsim.scenarios.logs.signs import Signs

SIGNS = Signs(
    output=(
        rb"vllm[/\\]+(?:v1|distributed[/\\]+kv_transfer)[/\\]|\((?:enginecore\w*|apiserver)pid="
        rb"|enginecoreencountered|non-defaultargs:|v1llmengine\(|kvcachesize:[\d,]+tokens"
        rb"|kvcacheusage:|cannotget\d+freeblocks|nofreeblocksavailable|failedtoresetprefixcache"
        rb"|calledonaninvalidblock|invalidblockfoundin|num_free_blocks\(|theblockalreadyhasahash"
        rb"|(?:block_pool|kv_cache_(?:manager|utils|coordinator))\.py"
    ),
    command=(
        rb"vllm[\"',-]{0,6}serve(?![:.`])|vllm\.entrypoints|dynamo\.vllm|vllm-openai|vllm\.llm\("
        rb"|fromvllm[\w.]{0,40}import"
    ),
    flags=rb"gpu[-_]memory[-_]utilization|max-model-len|max[-_]num[-_](?:seqs|batched[-_]tokens)",
)
