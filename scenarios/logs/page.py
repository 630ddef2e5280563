"""Undo what happened to a log on its way here: prefixes, colours, JSON, escapes and wrapping.

A paste may be wrapped anywhere, even inside a number. So lines are joined with nothing between
them, and a phrase's spaces are optional in the patterns that look for it.
"""

import bisect
import html
import itertools
import json
import operator
import re
import shlex
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

_RANK = r"(?:attn_cp|moe_dp|[dtpec]p|rank)[ =]?\d{1,5}"
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_PREFIX = re.compile(
    rf"""(?:\s*(?:
        \[[^\[\]]{{0,40}}{_CLOCK}[^\[\]]{{0,80}}\]:?                # [date TP0 EP0]
      | \[(?:{_RANK}\ ?){{1,6}}\]:?
      | \[(?:[\w./-]{{1,80}}:\d+|pod/[\w./-]+|\ *\d+\.\d+)\]:?      # [file:line], kubectl, dmesg
      | \([^()]{{0,80}}pid=[^()]{{1,60}}\)                          # Ray
      | [a-z]{{3}}\ +\d\d?\ {_CLOCK}\ \S+\ \S+:                     # journald
      | (?:(?:\d{{4}}[-/])?\d\d[-/]\d\d[T\ ])?{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?
      | (?:[\w.-]{{1,64}}\ )?[\w.@-]{{1,64}}\[\d+\]:                # host unit[pid]:
      | (?:debug|info|warn|warning|error|critical)(?:\ \d+(?=\ \[)|:|(?=\s))
      | std(?:out|err)\ [FP]\b                                      # containerd
      | \w[\w.-]{{0,63}}\ *\|                                       # docker compose
      | \d{{1,7}}(?::\ |\t)                                         # srun, numbered lines
      | [>|](?=\s)
    )){{1,10}}""",
    re.VERBOSE | re.IGNORECASE,
)
_RANKS = re.compile(rf"\b{_RANK}\b", re.IGNORECASE)
_COLOUR = re.compile(r"(?:\x1b|\\u001b|\\x1b|\\033|#033|\^\[|\u241b|\ufffd)\[[0-9;?]{0,20}[A-Za-z]")
_BREAK = re.compile(r"[\r\n]|\\r|\\n|#012|<br ?/?>")
_ESCAPE = re.compile(r"\\u00([2-7][0-9a-fA-F])|\\([_\[\]*#!\"/])")
_ECHO = re.compile(r"(?:Receive|Finish)(?:\sOpenAI)?:\sobj=|[Rr]equest \S+ (?:details: )?prompt: ")
_REST_OF_NUMBER = re.compile(r"""\d+(?:,\d{3})*(?:\.?$|[,})\]'"](?!\d)| tokens| vs| [(+])""")
_TYPOGRAPHY = {
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-"),
    **dict.fromkeys([0x2018, 0x2019], "'"),
    **dict.fromkeys([0x201C, 0x201D], '"'),
    **dict.fromkeys([0x200B, 0x200E, 0x200F, 0xFEFF, 0xAD, 0x2502]),
}
_CONTROLS = {**dict.fromkeys([*range(32), 127]), 9: " "}
_MESSAGE_KEYS = re.compile(
    r"_?(?:message|msg|log|line|text\w*|body|event|content|exc\w*|stack\w*|traceback|error)",
    re.IGNORECASE,
)
_START = operator.attrgetter("start")


class Line(NamedTuple):
    start: int
    number: int
    rank: str


class Page:
    """Cleaned lines joined into one text, which remembers where each began."""

    def __init__(self, each_line: Callable[[int, str, int, str], None]) -> None:
        """`each_line` is told the number, prefix, indentation and text of every line."""
        self._each_line = each_line
        self.text = ""
        self.lower = ""
        self._lines = [Line(0, 1, "")]
        self._continued = False
        """The last line had no prefix, and ended in a backslash."""

    def add(self, data: bytes, first_line: int) -> None:
        pieces, end, last = [self.text], len(self.text), self.text[-1:]
        rank = self._lines[-1].rank
        whole = _COLOUR.sub("", data.decode("utf-8", "replace"))
        raw_lines = re.split(r"\r*\n", whole.removesuffix("\n"))
        for number, raw in enumerate(raw_lines, first_line):
            for prefix, indented in _cleaned(raw):
                text = indented.lstrip()
                indent = len(indented) - len(text)
                if self._continued and prefix.endswith("|") and prefix.strip("| "):
                    prefix, text = "", f"{prefix.strip()} {text}"  # A command's last word, piped.
                self._continued = not prefix and text.endswith("\\")
                rank = " ".join(_RANKS.findall(prefix)).upper() or rank
                self._each_line(number, prefix, indent, text)
                if not text:
                    continue
                if last.isdigit() and text[0].isdigit() and not _REST_OF_NUMBER.match(text):
                    text = " " + text
                self._lines.append(Line(end, number, rank))
                pieces.append(text)
                end, last = end + len(text), text[-1]
        self.text = "".join(pieces)
        self.lower = self.text.lower()

    def drop(self, count: int) -> None:
        """Forget the first `count` characters."""
        kept = self._lines[self._index(count) :]
        self._lines = [Line(max(start - count, 0), number, rank) for start, number, rank in kept]
        self.text, self.lower = self.text[count:], self.lower[count:]

    def line_at(self, position: int) -> Line:
        return self._lines[self._index(position)]

    def line_end(self, position: int) -> int:
        following = self._index(position) + 1
        return self._lines[following].start if following < len(self._lines) else len(self.text)

    def lines(self, start: int, end: int) -> list[str]:
        """The text between two positions, line by line."""
        inner = self._lines[self._index(start) + 1 : self._index(end - 1) + 1]
        cuts = [start, *(line.start for line in inner), end]
        return [self.text[left:right] for left, right in itertools.pairwise(cuts)]

    def lines_with(self, word: str, start: int, end: int) -> Iterator[tuple[str, str]]:
        """Each line that has the word, and the line below it, in lower case."""
        while (at := self.lower.find(word, start, end)) >= 0:
            start = self.line_end(at)
            line = self.lower[max(self.line_at(at).start, at - 400) : start]
            yield line, self.lower[start : self.line_end(start)]

    def _index(self, position: int) -> int:
        return bisect.bisect_right(self._lines, position, key=_START) - 1


def phrase(pattern: str) -> re.Pattern[str]:
    """A pattern for `Page.lower`. Each space in it stands for any number, or none."""
    return re.compile(pattern.replace(" ", r"\s{0,40}"))


def _cleaned(raw: str) -> Iterator[tuple[str, str]]:
    """The prefix and the text, in plain ASCII, of each line within a line of the file."""
    if _ECHO.search(raw, 0, 400):
        return  # A logged request holds a user's prompt, which may quote any error.
    raw = _from_json(raw)
    if "&" in raw:
        raw = re.sub(r"&#?\w{1,6};", lambda match: html.unescape(match[0]), raw)
    if not raw.isascii():
        plain = unicodedata.normalize("NFKC", raw.translate(_TYPOGRAPHY))
        raw = plain.encode("ascii", "replace").decode()
    for part in _BREAK.split(raw):
        if "\\" in part:
            part = _ESCAPE.sub(lambda match: match[2] or chr(int(match[1], 16)), part)
        prefix = match[0] if (match := _PREFIX.match(part)) else ""
        if part.lstrip().startswith("|") and part.rstrip().endswith("|"):
            prefix = part[: part.index("|") + 1]  # A table's row, whose first cell is no prefix.
        text = part[len(prefix) :]
        yield prefix, (text if text.isprintable() else text.translate(_CONTROLS)).rstrip()


def _from_json(raw: str) -> str:
    """The message in a JSON line. One that does not parse still has its escapes undone."""
    start = raw.find('{"', 0, 200)
    if start < 0 or not raw.rstrip(", \r").endswith("}"):
        return raw
    if raw[:start].strip("\ufeff [") and not _PREFIX.fullmatch(raw[:start].rstrip()):
        return raw
    try:
        strings = list(_strings(json.loads(raw[start:].rstrip(", \r")), ""))
    except (ValueError, RecursionError):
        return raw
    messages = [text for key, text in strings if _MESSAGE_KEYS.fullmatch(key)]
    longest = max((text for _, text in strings), key=len, default="")
    return _COLOUR.sub("", "\n".join(messages or [longest]))


def _strings(value: object, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _strings(inner, name)
    elif isinstance(value, list) and key.lower() in ("command", "args", "cmd", "entrypoint"):
        yield "message", f"{key}: {shlex.join(map(str, value))}"
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner, key)
