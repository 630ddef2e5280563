"""Replay two incidents at the sizes in their server logs, with every step checked.

    python benchmarks/logged_sizes.py

Both servers had 30 Mamba slots and 758,528 KV slots. Each incident runs with its fault, which
includes the second run that traces the lost slot, and then without it.
"""

import importlib.util
import time

import slotsim

POOLS = {"max_mamba_cache_size": 30, "max_total_tokens": 758_528}


def served(name: str, prompt: str, generate: int) -> list[dict[str, object]]:
    submit = {"do": "submit", "id": name, "prompt": prompt, "generate": generate}
    return [submit, {"do": "finish", "id": name}]


def refusal_leak() -> dict[str, object]:
    """A 16k prefix and its tails leave 25 states. Then 17,236 uncached tokens meet the gate."""
    prefix = "7*16384"
    events = served("half", "7*8192", 2) + served("prefix", prefix, 2)
    for index, tail_tokens in enumerate([8192, 8192, 8192, 8704]):
        events += served(f"tail-{index}", f"{prefix} {20 + index}*{tail_tokens}", 2)
    events += served("refused", f"{prefix} 30*17236", 2)
    return {"events": events, "sim": {"max_uncached_tokens": 8742}, "config": POOLS}


def ping_pong_keep_leak() -> dict[str, object]:
    """Two new prompts leave 18 states. The second ends on a checkpoint, and loses a slot."""
    events = served("first", "7*26368", 2) + served("second", "8*24576", 1)
    return {"events": events, "config": POOLS | {"chunked_prefill_size": 3008}}


INCIDENTS = {"refusal-leak": refusal_leak, "ping-pong-keep-leak": ping_pong_keep_leak}


def main() -> None:
    backends = ["reference", "torch"] if importlib.util.find_spec("torch") else ["reference"]
    print(f"{'incident':21}{'backend':11}{'steps':>6}{'red':>8}{'green':>8}  mamba pool at the end")
    for backend in backends:
        slotsim.run("refusal-leak", backend=backend)  # Imports are not part of the replay.
        for name, scenario in INCIDENTS.items():
            started = time.perf_counter()
            red = slotsim.run(scenario(), backend=backend, fault=name)
            middle = time.perf_counter()
            slotsim.check(scenario(), backend=backend)
            seconds = f"{middle - started:6.2f} s{time.perf_counter() - middle:6.2f} s"
            print(f"{name:21}{backend:11}{red.steps:6}{seconds}  {red.findings[0].note}")


if __name__ == "__main__":
    main()
