"""Launch commands and log lines of a prefill and a decode server."""

_LAUNCH = "python -m sglang.launch_server --model-path Qwen/Qwen3-8B --page-size 4"
PREFILL = f"""\
{_LAUNCH} --disaggregation-mode prefill --disaggregation-ib-device mlx5_0 \\
  --max-running-requests 2 --disable-overlap-schedule --tp 2 &
"""
DECODE = f"""\
SGLANG_DISAGGREGATION_DEFERRED_DECODE_KV_RELEASE=1 {_LAUNCH} --disaggregation-mode decode \\
  --max-running-requests 256 --disaggregation-decode-enable-radix-cache &
"""
LEAK = "ValueError: pool memory leak detected! [full] total=512, available=500, evictable=8\n"


def traceback_on(side):
    return (
        "Traceback (most recent call last):\n"
        f'  File "/x/sglang/srt/disaggregation/{side}.py", line 5, '
        f"in event_loop_overlap_disagg_{side}\n"
    )


def boot_lines(side, tokens):
    return [
        f"[2026-01-02 03:04] server_args=ServerArgs(page_size=4, disaggregation_mode='{side}')\n",
        f"[2026-01-02 03:04] KV Cache is allocated. #tokens: {tokens}, K size: 1 GB\n",
        f"[2026-01-02 03:04] max_total_num_tokens={tokens}, chunked_prefill_size=2048, "
        "max_prefill_tokens=16384, max_running_requests=8\n",
    ]
