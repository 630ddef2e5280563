"""Split lines into the words of commands, be they shell, YAML, JSON, Python or Markdown.

Each form's own marks are taken off, which leaves what `shlex` can split. A paste is seldom a whole
file, so no parser of one form would take it.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

END = ";"
"""The word that ends a command."""

_MARKS = re.compile(
    r"(?:(?:[-*+?$>]|\d{1,2}[.)]|\[[ x]\])(?:\s+|$)|\w+ \+= (?=[\[\"'(])|\w+\.(?:extend|append)\()*"
)
"""Bullets, prompts, and what adds to a Python list."""
_CONTINUES = re.compile(r"(?:(?<!\\)\\++|\s\^|^[^`]*\s(`))\s*(?:#.*)?$")
_PIECE = re.compile(
    r"""(?P<computed>\$\((?:[^()]|\([^()]*\))*+\)|\{\{[^{}]*+\}\}|<[\w -]{1,40}>
          | (?<![\w.])(?!str\(\d+\))[a-zA-Z_][\w.]*+\((?:(?!--|serve)[^()]|\([^()]*\))*+\)
          | (?<![^\s,\[])\*[a-z_]\w*|(?<![^\s=])\{[\w.]+\})
      | (?P<blank>(?<!\S)\#.*|\\(?=\s|--|$)|\bstr\(|\b[fr](?=["'])|\*\*|</?(?:code|pre|b|li|p)>
          | (?:(?<!\S)[12]|&)?>>?&?\s*[^\s;&|]+|<+\s*[^\s;&|]*|[\[\]()`]|(?<!\d),|,(?!\d))
      | (?P<apostrophe>(?<=[a-zA-Z])'(?=[a-z]))
      | (?P<kept>'[^']*'|"(?:[^"\\]|\\.)*+"|\\.)
      | (?P<unclosed>["'])
      | (?P<assigned>(?<![\w-])\w+\+?=(?=["'(\[]|--))
      | (?P<end>[;&|]+)""",
    re.VERBOSE,
)
_KEY = re.compile(r"(command|args|entrypoint|cmd):?", re.IGNORECASE)
_HOLDS_WORDS = re.compile(r"\s--?[a-z]|^\s*--[\w=-]+\s|\s.*launch_server|\sserve\b")
_NARROWEST_TERMINAL = 40
_MOST_JSON_LINES = 40


class Word(NamedTuple):
    text: str
    line: int
    """The index of its line."""
    opens: bool = False
    """It starts a line which nothing ties to the line above."""
    wrapped: bool = False
    """It starts a line, and may be the rest of the word before it."""
    key: str = ""
    """The manifest's key that it follows, such as `args`."""


def words_of(lines: Sequence[str]) -> list[Word]:
    words: list[Word] = []
    continued, above, key = False, "", ""
    for index, line in _with_whole_json(lines):
        if not line or line.startswith("#"):
            above = above if line else ""
            continue
        text = line[len(marks[0]) :] if (marks := _MARKS.match(line)) else line
        if line.startswith("```") or not (continued or above or line.startswith("--")):
            words.append(Word(END, index))
        ending = _CONTINUES.search(text)
        if ending:
            text = text[: ending.start(1) if ending[1] else ending.start()]
        texts = _split(_without_markup(text))
        is_item = text.startswith(("'", '"', 'f"', "f'")) or (
            len(texts) == 1 and texts[0][-1:] != ":"
        )
        wrapped = not continued and text == line and len(above) >= _NARROWEST_TERMINAL
        for at, word in enumerate(texts):
            if (name := _KEY.fullmatch(word)) and (word[-1] == ":" or word.isupper()):
                key = name[1].lower()
                continue
            opens = at == 0 and (word[-1:] == ":" or not (continued or is_item))
            words.append(Word(word, index, opens or bool(key), at == 0 and wrapped, key))
            key = ""
        continued, above = bool(ending), line
    return words


def _with_whole_json(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """A value in JSON may run over lines, and is one word."""
    index = 0
    while index < len(lines):
        last = index
        if re.search(r"'\{[^']*$", lines[index]):
            below = range(index + 1, min(index + _MOST_JSON_LINES, len(lines)))
            last = next((at for at in below if "'" in lines[at]), index)
        yield index, " ".join(lines[index : last + 1])
        index = last + 1


def _without_markup(text: str) -> str:
    text = re.sub(r"(?:^|(?<=:)\s+)[|>][-+]?$|`#[^`]*`|^```\w*$", "", text)
    if text.endswith("|") and "|" in text[:-1]:  # A table's row.
        text = text.replace("|", " ")
    if "`" not in text:
        return text
    text = re.sub(r"`(--[\w-]+)`=`?", r"\1=", text)
    if not any("--" in code for code in text.split("`")[1::2]):
        text = re.sub(r"(--[\w-]+[ =])`(?!\d+`)[^`]+`", r"\1$(...)", text)
    # Prose follows a whole command in backticks. A lone flag in them may have its value outside.
    return re.sub(r"(`[^`\s-][^`]*\s--[^`]*)`", r"\1 ;", text)


def _split(text: str, depth: int = 0) -> list[str]:
    words = []
    for word in shlex.split(_PIECE.sub(_as_shell, text)):
        # What `sh -c` runs is in quotes, and so is a list's item that has a flag with its value.
        nested = depth < 3 and _HOLDS_WORDS.search(word) and not word.startswith("{")
        words += _split(word, depth + 1) if nested else [word]
    return words


def _as_shell(piece: re.Match[str]) -> str:
    plain = {"computed": "$...", "kept": piece[0], "assigned": f"{piece[0]} ", "end": f" {END} "}
    return plain.get(piece.lastgroup or "", "" if piece["apostrophe"] or piece["unclosed"] else " ")
