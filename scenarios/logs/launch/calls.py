"""The keywords of a call such as `sgl.Engine(...)` in a program. It is parsed, and never run."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence

from slotsim.scenarios.logs.arguments import plain_value
from slotsim.scenarios.logs.launch.commands import Run
from slotsim.scenarios.logs.launch.flags import Given
from slotsim.scenarios.logs.launch.launcher import Launcher

_TOKEN = re.compile(r"""#.*|'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|[()]""")
_LEFT_OUT = re.compile(r"(?<=[,\n])\s*\.\.\.[ ,]*(?=[\n)\w#])")
_PLACEHOLDER = re.compile(
    r"(?<=[=(]) ?<[^<>\n'\"]{1,80}>|(?:(?<=_path=)|(?<=model=))[\w./~$-]*[/$][\w./-]*(?= *[,)\n])"
)
"""What people write in place of a path, or a path with no quotes."""
_LARGEST = 10**18
_MOST_LINES = 100
_MOST_CHARACTERS = 8192
_MOST_CALLS = 256


def calls_in(lines: Sequence[str], launcher: Launcher) -> Iterator[Run]:
    is_imported = any(map(launcher.imported.search, lines))
    starts = [(at, match) for at, line in enumerate(lines) if (match := launcher.call.search(line))]
    for at, match in starts[-_MOST_CALLS:]:
        if lines[at].startswith("#"):
            continue
        own = [lines[at][match.end() - 1 :], *lines[at + 1 : at + _MOST_LINES]]
        # A terminal may have wrapped it inside a word.
        call = _parsed("\n".join(own)) or _parsed("".join(own))
        lost = Given(f"{match[0].rpartition('.')[2]}...)", "", at)
        cut = lost._replace(remark="is cut short or is no Python")
        given = list(_keywords(call, at, launcher)) if call else [cut]
        if match[1] or is_imported or any(one.name == launcher.model for one in given):
            yield Run(at, given)
        elif any(launcher.is_kept(one.name) for one in given):
            yield Run(at, [lost._replace(remark="may be another library's")])


def _parsed(text: str) -> ast.Call | None:
    """The call whose opening bracket the text begins with."""
    depth = 0
    for token in _TOKEN.finditer(text, 0, _MOST_CHARACTERS):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 0:
            source = _LEFT_OUT.sub(lambda gap: "\n" * gap[0].count("\n"), text[: token.end()])
            source = _PLACEHOLDER.sub("_", source)
            try:
                with warnings.catch_warnings(action="ignore"):
                    call = ast.parse(f"Engine{source}", mode="eval").body
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                return None
            return call if isinstance(call, ast.Call) else None
    return None


def _keywords(call: ast.Call, first_line: int, launcher: Launcher) -> Iterator[Given]:
    for first in call.args[:1]:
        if isinstance(first, ast.Constant) and isinstance(first.value, str):
            yield Given(launcher.model, launcher.model, first_line, first.value)
    for keyword in call.keywords:
        line, name = first_line + keyword.lineno - 1, keyword.arg
        if name is None or name == "server_args":
            yield Given(name or "the ** argument", "", line)
            continue
        if name in launcher.nested:
            yield Given(name, name, line, ast.unparse(keyword.value))
            continue
        try:
            value = ast.literal_eval(keyword.value)
        except (ValueError, TypeError):
            value = ...
        if problem := _problem(name, value, is_kept=launcher.is_kept(name)):
            yield Given(name, name, line, "an expression", problem=problem)
        else:
            yield Given(name, name, line, value)


def _problem(name: str, value: object, *, is_kept: bool) -> str:
    if isinstance(value, str):
        is_plain = plain_value(name, value) is not None
        is_read = is_plain or value.lower() in ("", "none") or not is_kept
        return "" if is_read else "is no number or named choice"
    if isinstance(value, int | float):
        return "is too large or too small" if abs(value) >= _LARGEST else ""
    return "" if value is None else "is no plain value"
