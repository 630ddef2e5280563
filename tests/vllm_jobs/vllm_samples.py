"""Logs and launch commands in vLLM's forms. All are made up, after its format strings."""

CORE = "(EngineCore pid=71) {} 03-02 10:11:12 [core.py:90] "
API = "(APIServer pid=1) INFO 03-02 10:11:12 [utils.py:25] "
ROOT = "/usr/local/lib/python3.12/dist-packages/vllm/"
MODEL = "Qwen/Qwen3-Next-80B-A3B-Instruct"


def of_core(text, level="ERROR"):
    return "".join(f"{CORE.format(level)}{line}\n" for line in text.splitlines())


START = (
    f"{API}non-default args: {{'model_tag': '{MODEL}', 'api_key': ['hunter2'], "
    "'max_model_len': 32768, 'max_num_seqs': 64, 'tensor_parallel_size': 2, "
    "'speculative_config': {'method': 'qwen3_next_mtp', 'num_speculative_tokens': 2}, "
    "'kv_transfer_config': KVTransferConfig(kv_connector='OffloadingConnector', "
    "engine_id='7c1f', kv_role='kv_both', kv_ip='10.0.0.7', "
    "kv_connector_extra_config={'cpu_bytes_to_use': 8000000000, 'eviction_policy': 'arc'})}\n"
    f"{API}Chunked prefill is enabled with max_num_batched_tokens=8192.\n"
) + of_core(
    f"Initializing a V1 LLM engine (v0.35.0) with config: model='{MODEL}', "
    "speculative_config=SpeculativeConfig(method='mtp', model='a/b', num_spec_tokens=2), "
    "dtype=torch.bfloat16, max_seq_len=32768, tensor_parallel_size=2, pipeline_parallel_size=1, "
    "enable_prefix_caching=True, enable_chunked_prefill=True, "
    "compilation_config={'mode': <CompilationMode.VLLM_COMPILE: 3>, 'splitting_ops': ['a::b']}\n"
    "Setting attention block size to 544 tokens to ensure that attention page size is >= mamba "
    "page size.\n"
    "GPU KV cache size: 1,088,000 tokens, Maximum concurrency for 32,768 tokens per request: 33.2x",
    "INFO",
)
STARTED = {
    "block_size": 544,
    "enable_chunked_prefill": True,
    "enable_prefix_caching": True,
    "eviction_policy": "arc",
    "kv_cache_tokens": 1_088_000,
    "kv_connector": "OffloadingConnector",
    "max_model_len": 32768,
    "max_num_batched_tokens": 8192,
    "max_num_seqs": 64,
    "spec_method": "mtp",
    "spec_tokens": 2,
    "tensor_parallel_size": 2,
}


def fatal(file, function, statement, error):
    return of_core(
        "EngineCore encountered a fatal error.\n"
        "Traceback (most recent call last):\n"
        f'  File "{ROOT}v1/engine/core.py", line 9, in step_with_batch_queue\n'
        "    scheduler_output = self.scheduler.schedule()\n"
        f'  File "{ROOT}{file}", line 7, in {function}\n'
        f"    {statement}\n"
        "           ^^^^^^^^\n"
        f"{error}"
    )


IN_USE = fatal(
    "v1/core/block_pool.py", "get_new_blocks", "assert block.ref_cnt == 0", "AssertionError"
)


def load(running, waiting, percent, *, rate=0.0):
    return (
        f"{API}Engine 000: Avg prompt throughput: 0.0 tokens/s, Avg generation throughput: {rate} "
        f"tokens/s, Running: {running} reqs, Waiting: {waiting} reqs, Finished: 3 reqs, "
        f"GPU KV cache usage: {percent}%, Prefix cache hit rate: 12.5%\n"
    )


_FLAGS = "--max-num-seqs 64 --no-enable-prefix-caching"
_DRAFTS = '{"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 4}'
_ALL = f"{_FLAGS} --speculative-config '{_DRAFTS}'"
LAUNCHED = {
    "enable_prefix_caching": False,
    "max_num_seqs": 64,
    "spec_method": "ngram",
    "spec_tokens": 3,
}
LAUNCHES = {
    "serve": f"vllm serve {MODEL} {_ALL} --api-key hunter2",
    "the model last": f"vllm serve {_ALL} --model {MODEL}",
    "the module": f"python3 -m vllm.entrypoints.openai.api_server --model={MODEL} \\\n  {_ALL}",
    "dynamo": f"python -m dynamo.vllm --model {MODEL} {_ALL}",
    "underscores and dots": (
        f"vllm serve {MODEL} -O3 --max_num_seqs=64 --no-enable-prefix-caching -sc.method ngram \\\n"
        "  --speculative_config.num_speculative_tokens=3 -sc.prompt_lookup_max 4"
    ),
    "JSON over lines": (
        f"vllm serve {MODEL} {_FLAGS} \\\n  --speculative-config '{{\n"
        '    "method": "ngram",\n    "num_speculative_tokens": 3\n  }\''
    ),
    "escaped JSON": (
        f"vllm serve {MODEL} {_FLAGS} "
        r'--speculative-config "{\"method\":\"ngram\",\"num_speculative_tokens\":3}"'
    ),
    "variables": (
        f"#!/bin/bash\nM={MODEL}\nN=${{N:-64}}\nSPEC='{_DRAFTS}'\n"
        'exec vllm serve "$M" --max-num-seqs $N --no-enable-prefix-caching \\\n'
        '  --speculative-config "$SPEC" > log 2>&1'
    ),
    "docker": f"docker run --gpus all -p 8000:8000 vllm/vllm-openai:latest \\\n  {MODEL} {_ALL}",
    "compose": (
        "services:\n  llm:\n    image: vllm/vllm-openai:v0.35.0\n    ports:\n      - 8000:8000\n"
        f"    command: >\n      {MODEL}\n      {_FLAGS}\n      --speculative-config '{_DRAFTS}'"
    ),
    "kubernetes": (
        'containers:\n- name: llm\n  command: ["vllm", "serve"]\n  args:\n'
        f'  - {MODEL}\n  - --max-num-seqs\n  - "64"\n  - --no-enable-prefix-caching\n'
        f"  - --speculative-config\n  - '{_DRAFTS}'"
    ),
    "a config file": (
        f"model: {MODEL}\nmax-num-seqs: 64\nenable-prefix-caching: false\n"
        "speculative-config:\n  model: a/draft\n  method: ngram\n  num_speculative_tokens: 3\n"
    ),
    "a program": (
        f"from vllm import LLM\nllm = LLM(\n    {MODEL!r},\n    max_num_seqs=64,\n"
        f"    enable_prefix_caching=False,\n    speculative_config={_DRAFTS},\n)"
    ),
}
