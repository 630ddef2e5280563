"""A batch's lengths. It has each twice, and a real backend plans from both.

FlashInfer lays out its work by the copies on the host, and its kernels go by those on the device.
So where the two differ, attention reads other slots than the request's.
"""

from typing import Any

from slotsim.invariants.violation import Violation


def spans_of(batch: Any) -> tuple[list[int], list[int]]:
    """For each request of a prefill or a decode, where its new tokens start and end."""
    ends = batch.seq_lens.tolist()
    if not batch.forward_mode.is_extend():
        return [end - 1 for end in ends], ends
    counts = batch.extend_seq_lens_cpu
    return [end - count for end, count in zip(ends, counts, strict=True)], ends


def disagreements(batch: Any, starts: list[int], ends: list[int]) -> list[Violation]:
    copies = [("seq_lens_cpu", batch.seq_lens_cpu, "seq_lens", ends)]
    if batch.forward_mode.is_extend():
        counts, rest = list(batch.extend_seq_lens_cpu), "seq_lens less extend_seq_lens_cpu"
        copies += [
            ("extend_seq_lens", batch.extend_seq_lens, "extend_seq_lens_cpu", counts),
            ("extend_prefix_lens", batch.extend_prefix_lens, rest, starts),
            ("extend_prefix_lens_cpu", batch.extend_prefix_lens_cpu, rest, starts),
        ]
    for name, copy, other, right in copies:
        given = copy if copy is None or isinstance(copy, list) else copy.tolist()
        if given is not None and given != right:
            message = f"a forward plans from {name} {given}, but {other} is {right}"
            return [Violation("content", "kv", (), message)]
    return []
