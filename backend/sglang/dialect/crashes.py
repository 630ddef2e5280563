"""An exception from the pool code that says nothing of a count: known by its place or its words."""

import re
from collections import deque
from typing import NamedTuple

from slotsim.backend.sglang.dialect.errors import errors_in
from slotsim.backend.sglang.dialect.guards import Guard, is_pool_code, pool_at, table
from slotsim.backend.sglang.dialect.page import Page
from slotsim.scenarios.logs.reading import Symptom, Verdict

TRACEBACK_LINES = 12
"""A frame belongs to an error if only this many lines part it from the error or the next frame."""

_NAME = re.compile(r"(?!(?:raise|return|yield|pass)$)[a-z0-9_]{1,60}")
_NARROWEST_TERMINAL = 40
_SOURCE_CHARACTERS = 160
_MESSAGE_CHARACTERS = 300
_EXCEPTION = re.compile(
    r"(?<!except )\b(_?[A-Z]\w*(?:Error|Exhausted|Exception)|Exception|StopIteration)$"
)

_OF_THE_MACHINE = re.compile(
    r"(?:cuda|hip|npu|nccl|triton) (?:error|out of memory)|illegal memory access|\bgloo\b"
    r"|connection (?:closed|reset)"
)
"""These come up in whatever line next waits for the device or for another rank."""
_NOT_OF_A_POOL = re.compile(
    r"(?:Import|ModuleNotFound|Connection\w*|BrokenPipe|Dist\w+|Accelerator|OutOfMemory)Error"
)
_BARE: tuple[tuple[str, Verdict, str], ...] = (
    (r"swa_attn_allocator\.available_size\(\)<=", "surplus", "swa"),
    (r"full_attn_allocator\.available_size\(\)<=", "surplus", "kv"),
    (r"assertlen\(torch\.unique\(\w+\)\)==len", "surplus", "kv"),
    (r"assertalloc_swa_indicesisnotnone", "exhaustion", "swa"),
    (r"assertalloc_full_indicesisnotnone", "exhaustion", "kv"),
)
"""Assertions with no message, by the source line that a traceback shows."""


class Frame(NamedTuple):
    path: str
    function: str
    line: int


class Tracebacks:
    """Follows the frames in a page up to the exception that ends them."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._frames: deque[Frame] = deque(maxlen=64)
        self._source = ""
        """The text below the last frame."""

    def begin(self, _: re.Match[str]) -> None:
        self._frames.clear()

    def frame(self, match: re.Match[str]) -> Frame:
        """`match` is from the file's `.py` on, and its group is the function."""
        page, start = self._page, match.start()
        end = min(match.end(), page.line_end(match.start(1)))
        below = page.text[end : page.line_end(end)]
        if _NAME.fullmatch(below) and end - page.line_at(end - 1).start >= _NARROWEST_TERMINAL:
            end += len(below)  # A terminal wrapped the name.
        path = re.split(r"[^\w./-]", page.lower[max(start - 200, 0) : start])[-1] + ".py"
        frame = Frame(path, page.text[match.start(1) : end], page.line_at(start).number)
        self._frames.append(frame)
        self._source = page.lower[end : end + _SOURCE_CHARACTERS]
        return frame

    def exception(self, end: int) -> tuple[Symptom | None, Guard | None]:
        """What the pool code raised, if an exception's name ends here."""
        page, line = self._page, self._page.line_at(end - 1)
        name, after = (
            _EXCEPTION.search(page.text[max(line.start, end - 80) : end]),
            page.text[end : end + 1],
        )
        if name is None or not (after == ":" or (end == page.line_end(end - 1) and after != "(")):
            return None, None
        is_near = self._frames and line.number - self._frames[-1].line <= TRACEBACK_LINES
        frames = list(self._frames) if is_near else []
        self._frames.clear()
        lines = page.lines(end + 1, end + _MESSAGE_CHARACTERS) if after == ":" else [""]
        guard = table().guard(lines, below_a_frame=_raising_frame(frames) is not None)
        if not (guard or frames or name[1] == "StateCheckError"):
            return None, None
        own = "".join(lines)[: max(len(lines[0]), 120)].lower()
        # A balance check has a reader of its own, and so has an error that tells its verdict.
        if re.search(r"mem(?:ory)?leakdetected", own.replace(" ", "")):
            return None, None
        if errors_in(own):
            return None, guard
        if _NOT_OF_A_POOL.fullmatch(name[1]) or (not guard and _is_the_machine_s(lines, frames)):
            return None, None
        crash = _crash(name[1], guard, frames, self._source if frames else "")
        return crash, guard if crash else None


def _is_the_machine_s(lines: list[str], frames: list[Frame]) -> bool:
    """Its words may be wrapped, but those of the next message do not count."""
    words = _OF_THE_MACHINE.search("".join(lines).lower())
    waits = any("torch/distributed/" in frame.path for frame in frames[-1:])
    return waits or (words is not None and words.start() < len(lines[0]))


def _raising_frame(frames: list[Frame]) -> Frame | None:
    """The innermost frame of the pool code, if only libraries and helpers are below it."""
    for frame in reversed(frames):
        if is_pool_code(frame.path):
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
