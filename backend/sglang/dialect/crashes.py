"""An exception from the pool code that says nothing of a count: known by its place or its words."""

import re

from slotsim.backend.sglang.dialect.errors import errors_in
from slotsim.backend.sglang.dialect.guards import Guard, is_pool_code, pool_at, table
from slotsim.scenarios.logs.reading import Symptom, Verdict
from slotsim.scenarios.logs.tracebacks import Frame, Thrown

_BARE: tuple[tuple[str, Verdict, str], ...] = (
    (r"swa_attn_allocator\.available_size\(\)<=", "surplus", "swa"),
    (r"full_attn_allocator\.available_size\(\)<=", "surplus", "kv"),
    (r"assertlen\(torch\.unique\(\w+\)\)==len", "surplus", "kv"),
    (r"assertalloc_swa_indicesisnotnone", "exhaustion", "swa"),
    (r"assertalloc_full_indicesisnotnone", "exhaustion", "kv"),
)
"""Assertions with no message, by the source line that a traceback shows."""
_QUEUES = re.compile(r"disaggregation/(?:decode\w*|prefill|utils)\.py")
"""Two servers' queues hold slots too. Many of their messages are of a peer, so frames tell."""


def read_crash(thrown: Thrown) -> tuple[Symptom | None, Guard | None]:
    name, lines, frames, source, _ = thrown
    guard = table().guard(lines, below_a_frame=_raising_frame(frames) is not None)
    if not (guard or frames or name == "StateCheckError"):
        return None, None
    own = "".join(lines)[: max(len(lines[0]), 120)].lower()
    # A balance check has a reader of its own, and so has an error that tells its verdict.
    if re.search(r"mem(?:ory)?leakdetected", own.replace(" ", "")):
        return None, None
    if errors_in(own):
        return None, guard
    if thrown.is_of_no_pool or (not guard and thrown.is_the_machine_s):
        return None, None
    crash = _crash(name, guard, frames, source)
    return crash, guard if crash else None


def _raising_frame(frames: list[Frame]) -> Frame | None:
    """The innermost frame of the pool code, if only libraries and helpers are below it."""
    for frame in reversed(frames):
        if is_pool_code(frame.path) or _QUEUES.search(frame.path):
            # A comprehension has a frame of its own only before Python 3.12.
            if not frame.function.startswith("<") or frame.function == "<module>":
                return frame
        elif re.search(r"srt/(?!utils|observability)", frame.path):
            break
    return None


def _crash(exception: str, guard: Guard | None, frames: list[Frame], source: str) -> Symptom | None:
    frame = _raising_frame(frames)
    is_elsewhere = any(re.search(r"srt/|vllm/", one.path) for one in frames)
    if frame is None and exception != "StateCheckError" and (guard is None or is_elsewhere):
        return None
    verdict: Verdict = "crash"
    pool = pool_at(frame.path, frame.function) if frame else guard and guard.pool
    summary = f"the pool code raised {exception}"
    summary += f" in {frame.function}" if frame else ""
    summary += f' ("{guard.words}")' if guard else ""
    for pattern, bare_verdict, bare_pool in _BARE:
        if exception == "AssertionError" and re.search(pattern, source.replace(" ", "")):
            verdict, pool = bare_verdict, bare_pool
            what = "ran out" if verdict == "exhaustion" else "has a slot that is free twice"
            summary = f"{pool} {what}: {summary}"
            break
    return Symptom(
        verdict=verdict,
        pool=pool,
        summary=summary,
        wording=guard.wording if guard else "",
        exception=exception,
        function=frame.function if frame else "",
    )
