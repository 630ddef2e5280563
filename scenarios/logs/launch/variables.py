"""Put in the variables that a text itself sets. Whatever would have to be run stays as it is."""

import re
from collections import defaultdict
from collections.abc import Iterator

_NAME = r"[A-Za-z_]\w{0,80}"
_STRING = r"""'[^']{0,8000}+'|"(?:[^"\\]|\\[\s\S]){0,8000}+\""""
_SUBSTITUTION = r"\$\((?:[^()\n]|\([^()\n]{0,200}\)){0,200}+\)|\$\{[^{}\n]{0,200}\}|`[^`\n]{0,200}`"
_REFERENCE = re.compile(
    rf""""\$\{{(?P<array>{_NAME})\[[@*]\]\}}"
      | \$?\$\{{(?P<braced>\w{{1,80}})(?:\[[@*]\])?
            (?:(?P<sign>:?[-=+?])(?P<other>(?:[^{{}}\n]|\{{\w+\}}){{0,200}}))?\}}
      | \$?\$(?:env:)?(?P<bare>{_NAME})
      | \$\((?P<round>{_NAME})\)                                   # Kubernetes, make
      | %(?P<batch>{_NAME})%
      | (?<!\{{)\{{(?P<field>{_NAME})\}} | \bstr\((?P<python>{_NAME})\)""",
    re.VERBOSE,
)
_STATEMENT = re.compile(
    rf"""(?P<comment>(?<!\S)\#\s.*|^\#.*)
      | (?:^|(?<=;)|(?<=;\ ))(?P<keyword>if|case|elif|else|fi|esac)(?=[\s;]|$)(?!.*:$)|(?P<arm>;;)
      | (?P<guard>(?:&&|\|\|)\s*(?:export\ )?)?(?<![^\s;&|])(?P<name>{_NAME})(?P<adds>\+)?=
            (?P<value>\((?:[^()'"\#]|\#.*|{_STRING}|\([^()]*\)){{0,8000}}+\)
              | (?:{_STRING}|{_SUBSTITUTION}|[^\s;&|'"]){{0,8000}}+)
      | ^(?:\$(?:env:)?)?(?P<spaced>{_NAME})\ (?P<extends>\+)?[:?]?=\ (?P<rest>(?:.*\\\n)*.*)
      | {_REFERENCE.pattern}""",
    re.VERBOSE | re.MULTILINE,
)
_DECLARED = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"""^(?:- )?"?name"?: ["']?({_NAME})["']?,?\n"?value"?: (.*?),?$""",
        r"^([A-Z][A-Z0-9_]{0,80}): +(\S.*)$",
        rf"^(?:ENV|ARG) ({_NAME}) (.*)$",
        rf"""^(?:- |Environment=)({_NAME})=(.*)$""",
        rf"""(?<![^\s=\[])["']({_NAME})=([^"'\n]*)["']""",
    )
]
"""The environments of Kubernetes, compose, Docker and systemd, which may follow the command."""
_CHANGED = re.compile(
    r"\b(?:for|select)\ ([\w, ]{1,80}?)\ in\b"
    r"|\(\(([^()\n]{0,200}(?:[^=!<>\n]=(?!=)|\+\+|--)[^()\n]{0,200})\)\)"
    r"|(?:^|[;&|]\ ?|\b(?:while|do|then)\ )(?:unset|read|let)\ ([^;&|\n]*)",
    re.MULTILINE,
)
"""What changes a variable with no plain assignment. Each group holds names."""
_BODY = re.compile(
    r"(?:\w\ ?\(\)|\bfunction\ [\w-]+)\s*\{[\s\S]*?(?:^\}|;\ *\}|\Z)"
    r"|(?:^|;\ *)do\s[\s\S]*?(?:\bdone\b|\Z)",
    re.MULTILINE,
)
"""A function or a loop, whose lines do not run once and in their turn."""
_MENTION = re.compile(rf"\$\{{?({_NAME})|(?<![^\s;&|])({_NAME})\+?=")
_ASSIGNMENT = rf"""{_NAME}=(?:{_STRING}|[^\s;&|'"])*+"""
_STARTS = re.compile(rf"(?:^|[;&|]|\b(?:do|then)\ )\ *(?:\$\ )?(?:env\ )?(?:{_ASSIGNMENT}\ +)*+$")
_COMMAND = re.compile(rf"(?:\ |\\\n|{_ASSIGNMENT})++[\w./$](?:\\\n|[^\n;&|])*+")
"""With `_STARTS` ahead of it, an assignment is for this command's environment alone."""
_LONGEST_PREFIX = 400
_LONGEST_VALUE = 1 << 14
_MOST_CHARACTERS = 1 << 20
_MOST_DEFAULTS = 64


class Variables:
    def __init__(self, text: str) -> None:
        self.defaults: dict[int, str] = {}
        """By line, from 0: a variable that the text does not set, whose default was taken."""
        self._text = text
        declared = [(name, _plain(value)) for p in _DECLARED for name, value in p.findall(text)]
        self._values = dict(declared)
        self._unsure = {name for name, value in declared if value != self._values[name]}
        """Those whose value depends on which service reads them, or on the order of a run."""
        self._unsure.update(_out_of_turn(text))
        self._branches: list[dict[str, str]] = []
        """For each open `if` or `case`, the values from before it."""
        self._unset_until: dict[str, int] = {}
        """By name: the end of a command whose own words are expanded before it gets the value."""
        self._room = _MOST_CHARACTERS

    def expanded(self) -> str:
        """The text with its values put in, line for line."""
        return _STATEMENT.sub(self._statement, self._text)

    def _statement(self, match: re.Match[str]) -> str:
        if match["keyword"] or match["arm"]:
            self._branch(match["keyword"])
        elif match["name"] or match["spaced"]:
            return self._assign(match)
        elif not match["comment"]:
            return self._reference(match, match.start())
        return match[0]

    def _assign(self, match: re.Match[str]) -> str:
        name, group = (match["name"], "value") if match["name"] else (match["spaced"], "rest")
        text = _REFERENCE.sub(lambda one: self._reference(one, match.start()), match[group])
        value, before = _plain(text), self._values.get(name, "")
        if group == "rest" and not re.match(r"""-|["']|[\w.-]+\s*(?:#|$)""", text):
            value = f"${name}"  # An expression.
        if match["adds"] or match["extends"]:
            is_glued = match["adds"] and before and not re.match(r"""\(|["']?(?:[\s\\]|--)""", text)
            value = f"${name}" if is_glued else f"{before} {value}".strip()
        if match["guard"]:
            value = _either(name, before, value)
        end = self._end_of_its_command(match) if group == "value" else None
        if end and name not in self._values:
            self._unset_until[name] = end  # The command may be a script that is pasted below.
        if not (end and name in self._values):
            self._values[name] = value if len(value) <= _LONGEST_VALUE else f"${name}"
        return self._text[match.start() : match.start(group)] + text

    def _end_of_its_command(self, match: re.Match[str]) -> int | None:
        """For `NAME=1 command`, unless the command is a shell that expands its own words."""
        start = match.start("name")
        ahead = self._text[max(start - _LONGEST_PREFIX, 0) : start].rpartition("\n")[2]
        command = _COMMAND.match(self._text, match.end(), match.end() + _LONGEST_VALUE)
        if command and _STARTS.search(ahead) and not re.search(r"sh -\w*c '", command[0]):
            return command.end()
        return None

    def _branch(self, keyword: str | None) -> None:
        """What a branch sets holds within it. After it, nobody can say without running it."""
        if keyword in ("if", "case"):
            self._branches = [*self._branches[-8:], dict(self._values)]
        elif self._branches:
            before = self._branches.pop() if keyword in ("fi", "esac") else self._branches[-1]
            for name, value in self._values.items():
                if value != before.get(name):
                    self._values[name] = _either(name, before.get(name, ""), value)

    def _reference(self, match: re.Match[str], position: int) -> str:
        groups = ("array", "braced", "bare", "round", "batch", "field", "python")
        name = next(filter(None, match.group(*groups)))
        value, sign = self._values.get(name), (match["sign"] or " ")[-1]
        if position < self._unset_until.get(name, 0):
            value = None
        if name in self._unsure:
            value = None
        elif sign == "+" and value is not None and "$" not in value:
            value = value and match["other"]
        elif sign in "-=" and not value:
            value = _REFERENCE.sub(lambda one: self._reference(one, position), match["other"])
            if sign == "=":
                self._values[name] = value
            if value and len(self.defaults) < _MOST_DEFAULTS:
                self.defaults[self._text.count("\n", 0, position)] = name
        if value is None or len(value) > self._room:
            return match[0] if match["field"] else f"${name}"
        self._room -= len(value)
        return value


def _out_of_turn(text: str) -> Iterator[str]:
    """The variables that reading from top to bottom could give a stale value."""
    text = re.sub(r"(?<!\S)#.*", "", text)
    for match in _CHANGED.finditer(text):
        yield from re.findall(_NAME, "".join(match.groups("")))
    mentions: dict[str, list[int]] = defaultdict(list)
    last_set = {}
    for match in _MENTION.finditer(text):
        mentions[match[1] or match[2]].append(match.start())
        last_set[match[2]] = match.start()
    for body in _BODY.finditer(text):
        for match in _MENTION.finditer(text, *body.span()):
            name = match[1] or match[2]
            places = mentions[name] or [body.start()]
            is_shared = places[0] < body.start() or places[-1] >= body.end()
            if (match[2] and is_shared) or last_set.get(name, 0) >= body.end():
                yield name


def _either(name: str, before: str, after: str) -> str:
    """What is sure of a variable that has one of two values. Flags that both have stay."""
    return f"{before} ${name}" if "--" in before and after.startswith(before) else f"${name}"


def _plain(value: str) -> str:
    """On one line, without its comments and the quotes or brackets around it."""
    value = re.sub(r"(?<!\S)#.*|\\?\n", " ", value).strip()
    if value[:1] + value[-1:] in ('""', "''", "()") and len(value) > 1:
        value = value[1:-1].strip()
    return re.sub(_SUBSTITUTION, lambda one: one[0] if one[0][1] == "{" else "$(...)", value)
