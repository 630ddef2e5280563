"""Tell vLLM's logs and launch commands from SGLang's. A report on either may name the other."""

import re

_OF_ITS_OUTPUT = (
    rb"vllm[/\\]+(?:v1|distributed[/\\]+kv_transfer)[/\\]|enginecore|\(apiserverpid="
    rb"|non-defaultargs:|v1llmengine\(|kvcachesize:[\d,]+tokens|kvcacheusage:|cannotget\d+freeblocks"
    rb"|failedtoresetprefixcache|calledonaninvalidblock|num_free_blocks\(|theblockalreadyhasahash"
    rb"|(?:block_pool|kv_cache_(?:manager|utils|coordinator))\.py|nofreeblocksavailable"
)
_OF_ITS_LAUNCH = (
    rb"vllm[\"',-]{0,6}serve(?![:.`])|vllm\.entrypoints|dynamo\.vllm|vllm-openai|vllm\.llm\("
    rb"|fromvllm[\w.]{0,40}import|gpu[-_]memory[-_]utilization|max-model-len"
    rb"|max[-_]num[-_](?:seqs|batched[-_]tokens)"
)
_OF_SGLANG_S_OUTPUT = (
    rb"sglang[/\\]+srt|sgl_jax|leakdetected|leaked_\w+_pages|server_args=|#new-seq|#running-req"
    rb"|max_total_num_tokens|cacheisallocated|cannotallocmamba|evictable_size"
)
_OF_SGLANG_S_LAUNCH = rb"launch_server|sglang[\"',-]{0,6}serve|dynamo\.sglang|sgl(?:ang)?\.engine\("


def recognises(start: bytes) -> bool:
    """What an engine printed counts for more than a command, and a tie goes to SGLang."""
    text = start.lower().translate(None, b" \t\r\n")
    if re.search(_OF_SGLANG_S_OUTPUT, text):
        return False
    if re.search(_OF_ITS_OUTPUT, text):
        return True
    return bool(re.search(_OF_ITS_LAUNCH, text)) and not re.search(_OF_SGLANG_S_LAUNCH, text)
