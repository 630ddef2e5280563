"""Follow a Python traceback in a page of a log, up to the exception that ends it."""

import re
from collections import deque
from typing import NamedTuple

from slotsim.scenarios.logs.page import Page

FRAME = r'\.py(?:"?, line \d+,|:\d+:?) in (<\w+>|\w{1,80})'
BEGINNING = r"traceback \(most recent"
EXCEPTION = r"e(?:rror|xception|xhausted)|stopiteration"
"""The phrases for `frame`, `begin` and `exception`."""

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


class Frame(NamedTuple):
    path: str
    function: str
    line: int


class Thrown(NamedTuple):
    name: str
    lines: list[str]
    """Its message, and perhaps some of what follows that."""
    frames: list[Frame]
    source: str
    """The text below the last frame, in lower case."""
    statement: str
    """The first line of that, as it stands."""

    @property
    def is_of_no_pool(self) -> bool:
        return _NOT_OF_A_POOL.fullmatch(self.name) is not None

    @property
    def is_the_machine_s(self) -> bool:
        """Its words may be wrapped, but those of the next message do not count."""
        words = _OF_THE_MACHINE.search("".join(self.lines).lower())
        waits = any("torch/distributed/" in frame.path for frame in self.frames[-1:])
        return waits or (words is not None and words.start() < len(self.lines[0]))


class Tracebacks:
    def __init__(self, page: Page) -> None:
        self._page = page
        self._frames: deque[Frame] = deque(maxlen=64)
        self._source = self._statement = ""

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
        self._statement = page.text[end : min(page.line_end(end), end + _SOURCE_CHARACTERS)]
        return frame

    def exception(self, end: int) -> Thrown | None:
        """What was raised, if an exception's name ends here."""
        page, line = self._page, self._page.line_at(end - 1)
        name = _EXCEPTION.search(page.text[max(line.start, end - 80) : end])
        after = page.text[end : end + 1]
        if name is None or not (after == ":" or (end == page.line_end(end - 1) and after != "(")):
            return None
        is_near = self._frames and line.number - self._frames[-1].line <= TRACEBACK_LINES
        frames = list(self._frames) if is_near else []
        self._frames.clear()
        lines = page.lines(end + 1, end + _MESSAGE_CHARACTERS) if after == ":" else [""]
        below = (self._source, self._statement) if frames else ("", "")
        return Thrown(name[1], lines, frames, *below)
