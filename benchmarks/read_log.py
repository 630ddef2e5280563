"""Time `slotsim read` on very large logs, and measure its peak memory.

    python benchmarks/read_log.py [MEGABYTES]

Each log is piped in, so nothing is written to disk. The time is the reader's own CPU time.
"""

import json
import os
import subprocess
import sys
import time

BOOT = (
    "[2026-05-01 10:00:00] server_args={'page_size': 1, 'max_running_requests': None}\n"
    "[2026-05-01 10:00:09 TP0] Mamba Cache is allocated. max_mamba_cache_size: 30, conv_state\n"
)
BATCHES = (
    "[2026-05-01 10:01:00 TP0] Prefill batch, #new-seq: 1, #new-token: 812, #cached-token: 256, "
    "full token usage: 0.01, mamba usage: 0.10, #running-req: 2, #queue-req: 0\n"
    "[2026-05-01 10:01:01 TP0] Decode batch, #running-req: 3, #full token: 9000, "
    "full token usage: 0.01, mamba num: 9, mamba usage: 0.30, gen throughput (token/s): 98.20\n"
    '[2026-05-01 10:01:01] INFO:     127.0.0.1:41000 - "POST /generate HTTP/1.1" 200 OK\n'
)
BUSY = (
    "[2026-05-01 10:01:02 TP0] [Mem Check (BUSY)] [full] total=4096, available=4000, "
    "evictable=64, protected=16, session_held=0, uncached=16\n"
)
CRASH = (
    "\nValueError: pool memory leak detected! [full] total=4096, available=96, evictable=4000\n"
    "[mamba] total=30, available=11, evictable=18, protected=0, session_held=0, uncached=0"
)
IDS = ", leaked_mamba_pages={26}\n"

SHAPES = {
    "batch lines": (BOOT, BATCHES, CRASH + IDS),
    "a balance line on every turn": (BOOT, BATCHES + BUSY, CRASH + IDS),
    "one enormous line": (BOOT + CRASH + ", leaked_full_pages={", "1234567, ", "8}" + IDS),
}


def measure(head: str, body: str, tail: str, megabytes: int) -> str:
    command = [sys.executable, "-c", "from slotsim.cli import main; main()", "read", "-", "--json"]
    started = time.perf_counter()
    reader = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert reader.stdin and reader.stdout
    megabyte = body.encode() * (10**6 // len(body) + 1)
    reader.stdin.write(head.encode())
    for _ in range(megabytes):
        reader.stdin.write(megabyte)
    reader.stdin.write(tail.encode())
    reader.stdin.close()
    reading = json.load(reader.stdout)
    usage = os.wait4(reader.pid, 0)[2]
    return (
        f"{usage.ru_utime + usage.ru_stime:5.1f} s CPU {time.perf_counter() - started:5.1f} s wall "
        f"{usage.ru_maxrss / 1024:4.0f} MB  {reading['verdict']} {reading['pool']} "
        f"{reading['delta']} ids {reading['leaked_ids']}"
    )


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for name, shape in SHAPES.items():
        print(f"{size} MB, {name:<29}{measure(*shape, size)}", flush=True)
