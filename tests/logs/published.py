"""What the published releases' parsers take and their pool code raises.

`python tests/logs/published.py` writes the dialect's two tables anew, as a new release needs.
"""

import ast
import contextlib
import functools
import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from slotsim.backend.releases import locate
from slotsim.backend.sglang.dialect import guards
from slotsim.backend.sglang.record import RECORD

FOLDER = Path(guards.__file__).parent
REPORTS = re.compile(r"(?:\.report|_raise_if_any|raise_error_or_warn|_assert_async)$")
"""Calls that raise with one of their arguments."""
STATEMENT = re.compile(r"^( +)(?:raise|assert) .*(?:\n\1[ )].*)*", re.MULTILINE)
ANYBODY_S = re.compile(r"unsupported|unknown|invalid|unexpected|expected|missing|not |failed", re.I)


class Raise(NamedTuple):
    file: str
    line: int
    function: str
    exception: str
    message: str
    """With `*` for each value."""
    source: str


def ask_parser(release, commands=()):
    program = [sys.executable, str(Path(__file__).with_name("real_parser.py")), release]
    done = subprocess.run(program, input=json.dumps(commands), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@functools.cache
def raises_of(release):
    root, found = locate(RECORD, release), []
    for path in sorted(root.glob("sglang/srt/**/*.py")):
        file = path.relative_to(root).as_posix()
        if guards.is_pool_code(file):
            text = path.read_text()
            lines = text.split("\n")
            for node, function, exception, message in _raises(ast.parse(text), "<module>", {}):
                source = lines[node.lineno - 1].strip()
                found.append(Raise(file, node.lineno, function, exception, message, source))
    return found


def messages_elsewhere(release):
    """Only the statements are parsed, since the whole engine would take minutes."""
    root = locate(RECORD, release)
    for path in root.glob("sglang/srt/**/*.py"):
        if not guards.is_pool_code(path.relative_to(root).as_posix()):
            for statement in STATEMENT.finditer(path.read_text()):
                yield _message(statement[0].strip())


@functools.cache
def _message(statement):
    with contextlib.suppress(SyntaxError):  # A line of a docstring.
        for *_, message in _raises(ast.parse(statement), "", {}):
            return message
    return ""


def _raises(parent, function, texts):
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _raises(node, node.name, {})
        elif isinstance(node, ast.Assign):
            texts[ast.unparse(node.targets[0])] = _text(node.value, texts)
        elif isinstance(node, ast.Assert):
            yield node, function, "AssertionError", _text(node.msg, texts) if node.msg else ""
        elif isinstance(node, ast.Raise) and node.exc:
            name = ast.unparse(getattr(node.exc, "func", node.exc)).rpartition(".")[2]
            arguments = getattr(node.exc, "args", ())
            if name.lstrip("_")[:1].isupper():  # Or else it passes on what was raised elsewhere.
                message = _text(arguments[0], texts) if arguments else ""
                yield node, function, name.replace("IOError", "OSError"), message
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            if REPORTS.search(ast.unparse(node.value.func)) and node.value.args:
                yield node, function, "RuntimeError", _text(node.value.args[-1], texts)
        elif not isinstance(node, ast.expr):
            yield from _raises(node, function, texts)


def _text(node, texts):
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.JoinedStr):
        return "".join(_text(part, texts) for part in node.values)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _text(node.left, texts) + _text(node.right, texts)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
        return re.sub(r"%[sdr]", "*", _text(node.left, texts))
    return texts.get(node.id, "*") if isinstance(node, ast.Name) else "*"


def opening(message):
    """As few words as tell a message from any other program's, or nothing if it has too few."""
    plain = re.sub(r"[^!-~]+", " ", message).strip()
    words = re.sub(r"\*[\s*]*\*", "*", plain).split()
    for count in range(1, len(words) + 1):
        if len(kept := re.sub(r"[\s*]", "", " ".join(words[:count]))) >= 32:
            return " ".join(words[:count]).rstrip("* ")
    least = 24 if ANYBODY_S.match(plain) else 10
    is_telling = words and len(kept) >= least and "has no attribute" not in plain
    return " ".join(words).rstrip("* ") if is_telling else ""


@functools.cache
def guard_rows():
    """By opening. None begins with a value, or fits what the rest of the engine raises."""
    releases, pools = defaultdict(set), defaultdict(set)
    for release in RECORD.releases:
        for one in raises_of(release):
            if words := opening(one.message):
                releases[words].add(release)
                pools[words].add(guards.pool_at(one.file, one.function) or "-")
    elsewhere = {one for release in RECORD.releases for one in messages_elsewhere(release)}
    others = b"\n".join(guards.squeezed(one) for one in elsewhere)
    kept = [one for one in releases if one[0] != "*" and not _pattern(one).search(b"\n" + others)]
    # A message that is left out may be what another release prints in place of one that is kept.
    texts = {words: b"\n" + guards.squeezed(words) for words in kept}
    for dropped in releases.keys() - texts.keys():
        pattern = _pattern(dropped)
        for words in kept:
            if pattern.match(texts[words]):
                releases[words] |= releases[dropped]
    return {
        words: guards.row_of(
            _span([one for one in RECORD.releases if one in releases[words]]),
            min(pools[words]) if len(pools[words]) == 1 else "-",
            words,
        )
        for words in kept
    }


def _pattern(words):
    return re.compile(b"\n" + b".{0,120}".join(map(re.escape, guards.squeezed(words).split(b"*"))))


def is_known_alone(message):
    """Whether a message needs no traceback."""
    words = opening(message)
    length = len(guards.squeezed(words).replace(b"*", b""))
    return words in guard_rows() and length >= guards.TELLING_CHARACTERS


def guards_table():
    return "".join(f"{row}\n" for row in sorted(set(guard_rows().values())))


def flags_table():
    releases = defaultdict(list)
    for release in RECORD.releases:
        for row in ask_parser(release)["flags"]:
            releases[tuple(row)].append(release)
    return "".join(f"{_span(seen)} {' '.join(row)}\n" for row, seen in sorted(releases.items()))


def _span(releases):
    return f"{releases[0]}-{releases[-1]}"


if __name__ == "__main__":
    for name, table in (("guards.txt", guards_table), ("flags.txt", flags_table)):
        if name in sys.argv[1:] or not sys.argv[1:]:
            (FOLDER / name).write_text(table())
