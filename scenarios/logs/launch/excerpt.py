"""Keep the lines of a log that a launch command may be in, in bounded memory."""

import re
from collections import deque

from slotsim.scenarios.logs.launch.launcher import Launcher

_FLAGS = re.compile(r"(?<![\w-])--[a-z]|^(?:[a-z]+[-_][a-z_-]+|[dtpe]p): +\S+(?: +#|$)")
_LISTS_FLAGS = re.compile(
    r"(?<!possible )(?:arg(?:s|v|uments)|flags|opt(?:ion)?s|param(?:eter)?s|cmd|command|launching)"
    r"""(?: ?line)?["']?(?: ?[:=])? ?[\["']{0,2}--[a-z]""",
    re.IGNORECASE,
)
_RAISED = re.compile(r'(?:Error|Warning|Exhausted):|^(?:raise |assert |File ")')
_ADVISES = re.compile(r"\b(?:use|try|set|or|with|for|increase|add|pass|consider)$", re.IGNORECASE)
_MODE = re.compile(r"--disaggregation-mode\W+(\w+)")
_NEAR_LINES = 300
"""How far a variable may be from the command."""
_LONGEST_LINE = 1 << 14
_MOST_CHARACTERS = 1 << 19


class Excerpt:
    def __init__(self, launcher: Launcher) -> None:
        self.launcher = launcher
        self.lines: list[str] = []
        self.numbers: list[int] = []
        self.indents: list[int] = []
        self.quoted: set[int] = set()
        """The indices of the lines of source that a traceback quotes."""
        self.is_cut = False
        """A command came when there was no more room."""
        self.launches_a_decode_server = False
        self._recent: deque[tuple[int, int, bool, str]] = deque(maxlen=_NEAR_LINES)
        self._following = self._characters = 0
        self._advising = self._below_a_frame = False

    def add(self, number: int, prefix: str, indent: int, text: str) -> None:
        text = text[:_LONGEST_LINE]
        is_quoted, self._below_a_frame = self._below_a_frame, text.startswith('File "')
        launches = self.launcher.program.search(text) is not None and 'File "' not in text
        has_a_prefix = prefix.strip("|> ") and not ("--" in text and _LISTS_FLAGS.search(text))
        is_logged = has_a_prefix or _RAISED.search(text.partition(" #")[0])
        calls = "(" in text and self.launcher.call.search(text) is not None
        is_advice = self._advising or (is_logged and not text.startswith(("-", "+ ")))
        # The engine's own messages name flags too, as advice.
        if is_advice and not (launches or calls):
            self._advising, text = _ADVISES.search(text, len(text) - 10) is not None, ";"
        if mode := "--disagg" in text and _MODE.search(text):
            self.launches_a_decode_server = mode[1] == "decode"
        # Half of the room is kept for real commands.
        if launches or (
            self._characters < _MOST_CHARACTERS // 2 and (calls or _FLAGS.search(text))
        ):
            self._following = _NEAR_LINES
        self._recent.append((number, indent, is_quoted, text))
        if self._characters >= _MOST_CHARACTERS:
            self.is_cut = self.is_cut or launches
        elif self._following:
            self._following -= 1
            while self._recent:
                number, indent, is_quoted, text = self._recent.popleft()
                if text != ";" or self.lines[-1:] != [";"]:
                    if is_quoted:
                        self.quoted.add(len(self.lines))
                    self.numbers.append(number)
                    self.indents.append(indent)
                    self.lines.append(text)
                    self._characters += len(text) + 1
