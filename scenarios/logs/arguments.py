"""A server's arguments, as a line of its log prints them. Nothing is evaluated."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from slotsim.scenarios.logs.page import Page
from slotsim.scenarios.settings import Config, Value

UNSET = ("none", "null", "false", "''", '""', "[]", "{}", "'{}'")
_CHOICE = re.compile(
    r"(?:strategy|policy|algorithm|mode|backend|dtype|layout|backup|stream)$"
    r"|^(?:spec_method|kv_connector)$"
)
_NAME = re.compile(
    r"""\s*(?:\.\.\.\s*,?\s*)?(?:([a-z_]\w{0,120})\s*=|['"]([a-z_]\w{0,120})['"]\s*:)\s*""", re.I
)
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_SCALAR = re.compile(rf"{_STRING}|<[^<>]{{0,200}}>|[\w.+*-]*")
_NESTING = re.compile(rf"{_STRING}|[(\[{{]|[)\]}}]")
_AFTER = re.compile(r"\s*([,)}])")
_NEXT = re.compile(r", (?='\w+': |\w+=)")
_NESTED_CHARACTERS = 8192


@dataclass
class Arguments:
    config: Config = field(default_factory=dict)
    other_names: list[str] = field(default_factory=list)
    whole: bool = False
    is_printed: bool = False
    """They are from the arguments line, and not as somebody typed them."""
    unread: dict[str, str] = field(default_factory=dict)
    """Those that would be kept, but whose values cannot be read, each with a note on why."""
    notes: list[str] = field(default_factory=list)
    words: dict[str, str] = field(default_factory=dict)
    """The model's path and the like, which say what was served. No report has them whole."""
    switched_off: list[str] = field(default_factory=list)
    """Those that are not kept, and were typed as off or none. That need not be the default."""

    def note(self, name: str, text: str, *, is_kept: bool, is_a_word: bool = False) -> None:
        is_set = text.lower() not in UNSET
        if is_a_word and is_set:
            self.words.setdefault(name, text.strip("'\""))
        value = plain_value(name, text) if is_kept else None
        if value is not None:
            self.config.setdefault(name, value)
        elif is_set:
            self.other_names.append(name)

    def filled_from(self, command: "Arguments | None") -> "Arguments":
        """A printed line has the last word. A command fills in for one that is cut short."""
        if command is None or self.whole:
            return self
        return Arguments(
            config=command.config | self.config,
            other_names=command.other_names + self.other_names,
            is_printed=True,
            unread=command.unread,
            notes=command.notes,
            words=command.words | self.words,
        )


def parse_arguments(
    page: Page, position: int, add: Callable[[Arguments, str, str], None], *, stop: str = ""
) -> tuple[Arguments, int]:
    """Read `a=1, b='x')` or `'a': 1}`, as far as it keeps that form. Also give where it ends.

    `stop` is a name that only another message has, which may follow a line that is cut short.
    """
    arguments, text, start = Arguments(is_printed=True), page.text, position
    while name := _NAME.match(text, position):
        end = _value_end(text, name.end())
        after = _AFTER.match(text, end)
        if name[1] == stop:
            break
        if after is None:
            # Step over an odd value. At the end of a line it is cut short, and a message follows.
            following = _NEXT.search(text, name.end(), page.line_end(name.end() - 1))
            if following is None:
                break
            position = following.end()
            continue
        add(arguments, name[1] or name[2], text[name.end() : end])
        position = after.end()
        if after[1] != ",":
            arguments.whole = "..." not in text[start:position]
            break
    return arguments, position


def _value_end(text: str, start: int) -> int:
    end = scalar.end() if (scalar := _SCALAR.match(text, start)) else start
    if text[end : end + 1] not in ("(", "[", "{"):
        return end
    depth = 0
    for token in _NESTING.finditer(text, end, end + _NESTED_CHARACTERS):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth == 0:
            return token.end()
    return end


def plain_value(name: str, text: str) -> Value | None:
    """A number, a switch or a named choice. Any other text might be a key or an address."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"-?\d{1,18}", text):
        return int(text)
    if re.fullmatch(r"-?\d{1,18}\.\d{1,18}", text):
        return float(text)
    word = text.strip("'\"")
    if _CHOICE.search(name) and re.fullmatch(r"[\w-]{1,28}", word) and word.lower() not in UNSET:
        return word
    return None
