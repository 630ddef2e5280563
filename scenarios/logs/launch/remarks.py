"""Tell a remark about a flag, or another program's flag, from a flag that the server was given."""

import itertools
import re
from collections.abc import Sequence

from slotsim.scenarios.logs.launch.parser import Parser
from slotsim.scenarios.logs.launch.words import Word
from slotsim.scenarios.logs.prose import NEGATION, says_it_works

_LIST_LINES = 20
_ADVICE = re.compile(
    r"(?<![\w/=.-])(?:try|tried|trying|without|work(?:s|ed|ing|arounds?)?|fix(?:es|ed)?|avoids?|fine"
    r"|away|helps?|instead|should|consider|please|remov\w+|unless|if|disappears?)(?![\w/=-])",
    re.IGNORECASE,
)
_FLAG = re.compile(r"(?<![\w-])(--[a-z][\w-]*+)[`*:]*+")
_VALUE = re.compile(r"""[ =]+(?!--)(?:"[^"]*"|'[^']*'|\S+)""")
_PROSE = re.compile(r",? +(?:- |-> )?(?!(?:and|true|false)\b)(?:[a-z']+|\?+)[.,:!]?(?: |$)", re.I)
_LAUNCHES = re.compile(r"\b(?:launch|r[ua]n|start|serv(?:e[ds]?\b|ing)).{0,80} with\b", re.I)
_NO_START = re.compile(r"(?:does|will|wo|can?) ?n[o']?t (?:start|boot|come up)", re.IGNORECASE)
"""A negation that tells of the fault, and denies no flag."""
_OUTCOME = re.compile(r"\b(?:gone|(?:re)?solve[sd]|cure[sd]|difference|no (?:change|effect))\b")
_OTHERS = r"(?:bench|router|vllm|eval)"
_ANOTHER_PROGRAM = re.compile(
    r"(?:(?:\w+=\S*|nohup|sudo|exec|time|uv run|\S*python[\d.]*|bash|-[mu]) )*+(?:\S*/)?"
    rf"(?:vllm (?:serve|bench)|curl|pip3?|nvidia-smi|usage:|(?=\w*[._-]\w)[\w.-]*{_OTHERS}[\w.-]*)"
    r"(?: |$)"
)


def is_a_remark(above: str, line: str, parser: Parser) -> bool:
    """A line that begins with a flag may come right below a command, and be no part of it."""
    if above.endswith("\\") or not (start := re.match(r"[-*? ]*?(`?)--", line)):
        return False
    if start[1] or _ADVICE.search(line.partition(" #")[0]):
        return True
    return not line.endswith("\\") and _has_prose(line.partition("`")[0], parser)


def removed_lines(lines: Sequence[str]) -> list[int]:
    """The flags that a diff takes out. No list's item has a backslash, or a second dash."""
    is_a_diff = any(re.match(r"\+ +(?:- )?--|@@ ", line) for line in lines)
    return [
        at
        for at, (above, line) in enumerate(itertools.pairwise(["", *lines]))
        if (start := re.match(r"-( *)(- )?--[a-z]", line))
        and (start[2] or "\\" in (above[-1:], line[-1]) or (is_a_diff and start[1] != " "))
    ]


def is_another_program(ahead: str) -> bool:
    """Whether the words ahead of a flag begin with another program's name."""
    return _ANOTHER_PROGRAM.match(ahead) is not None


def doubt_of(lines: Sequence[str], flag: Word, ahead: str, parser: Parser) -> str:
    """Why flags with no program may be advice, a trial, or meant for another program."""
    above = reversed(lines[max(flag.line - _LIST_LINES, 0) : flag.line])
    heading = next((line for line in above if re.match(r"(?!\d+\.|[-*?`]+[ -]).", line)), "")
    heading = heading if heading.rstrip("*").endswith(":") else ""
    line = lines[flag.line].partition(" #")[0]
    before, _, after = line.partition(flag.text.partition("=")[0])
    lead = before.rpartition(". ")[2]
    if re.search(_OTHERS, ahead, re.IGNORECASE):
        return "it may be another program's"
    if _ADVICE.search(f"{line} {heading}"):
        return "it may be advice or a trial"
    if NEGATION.search(_NO_START.sub("", f"{heading.rpartition('. ')[2]} {lead}")):
        return "a negation comes before it"
    rest = after[:1000].lower()
    is_a_launch = _LAUNCHES.search(lead) and not (_OUTCOME.search(rest) or says_it_works(rest))
    if not is_a_launch and (NEGATION.search(rest) or _has_prose(line.lstrip("; "), parser)):
        return "the words after it may be a remark on it"
    return ""


def is_said_to_work(ahead: Sequence[Word], lines: Sequence[str]) -> bool:
    """Whether the words ahead of a command end in a label such as "This works:"."""
    since = max((at + 1 for at, word in enumerate(ahead) if word.text[:2] == "--"), default=0)
    label = next((word for word in reversed(ahead[since:]) if word.text.endswith(":")), None)
    # A comma ends a negation's reach, and words have lost theirs.
    words = (
        word.text + "," * (f"{word.text}," in lines[word.line])
        for word in ahead[since:]
        if label and word.line == label.line
    )
    sentence = " ".join(words).rpartition(":")[0].rpartition(". ")[2]
    return says_it_works(re.sub(r"\S*[/=_]\S*", "", sentence.lower()))


def _has_prose(line: str, parser: Parser) -> bool:
    """Whether a plain word follows a flag and its value."""
    line = re.split(r" #|[;&|]", line[:1000])[0]
    for flag in _FLAG.finditer(line):
        takes = {one.takes for one in parser.meanings(flag[1])}
        value = None if takes == {"0"} else _VALUE.match(line, flag.end())
        if not takes & {"+", "*"} and _PROSE.match(line, (value or flag).end()):
            return True
    return False
