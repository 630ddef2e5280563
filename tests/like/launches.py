"""Launch commands as people have them. The first four have the flags of SGLang's documentation."""

HYBRID = """#!/bin/bash
export SGLANG_ENABLE_SPEC_V2=1
python3 -m sglang.launch_server \\
  --model Qwen/Qwen3-Next-80B-A3B-Instruct \\
  --tp 2 --page-size 64 --mamba-scheduler-strategy extra_buffer \\
  --speculative-num-steps 3 --speculative-eagle-topk 1 --speculative-num-draft-tokens 4 \\
  --speculative-algo NEXTN --chunked-prefill-size 8192 \\
  --enable-metrics --port 30000 --api-key hunter2
"""
WINDOW = """python3 -m sglang.launch_server --model-path openai/gpt-oss-120b \\
  --speculative-algorithm EAGLE3 \\
  --speculative-draft-model-path lmsys/EAGLE3-gpt-oss-120b-bf16 --tp 2
"""
LATENT = (
    "python -m sglang.launch_server --model deepseek-ai/DeepSeek-V3.2-Exp --tp 8 --dp 8 "
    "--enable-dp-attention --speculative-algorithm EAGLE --speculative-num-steps 3 "
    "--speculative-eagle-topk 1 --speculative-num-draft-tokens 4"
)
COMPOSE = """services:
  sglang:
    image: lmsysorg/sglang:latest
    environment:
      - HF_TOKEN=hunter2
      # - SGLANG_USE_MODELSCOPE=true
    entrypoint: python3 -m sglang.launch_server
    command: --model-path meta-llama/Llama-3.1-8B-Instruct
      --host 0.0.0.0
      --port 30000
"""
LOG = """\
[2026-03-07 15:24:14] server_args=ServerArgs(model_path='/models/Kimi-Linear-48B-A3B', port=30000, \
max_running_requests=None, max_total_tokens=None, chunked_prefill_size=8192, \
schedule_policy='fcfs', \
page_size=1, tp_size=2, dp_size=1, speculative_algorithm=None, speculative_num_draft_tokens=4, \
enable_mixed_chunk=True, enable_hierarchical_cache=False, max_mamba_cache_size=None)
[2026-03-07 15:25:01 TP0] Mamba Cache is allocated. max_mamba_cache_size: 900, conv_state size: 1GB
[2026-03-07 15:25:09 TP0] max_total_num_tokens=758528, chunked_prefill_size=8192, \
max_prefill_tokens=16384, max_running_requests=180, context_len=262144
"""
