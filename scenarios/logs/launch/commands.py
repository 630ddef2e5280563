"""Find the commands that launch a server among other lines, and the flags that stand alone."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slotsim.scenarios.logs.launch.flags import FLAG, FlagReader, Given
from slotsim.scenarios.logs.launch.parser import Parser
from slotsim.scenarios.logs.launch.variables import Variables
from slotsim.scenarios.logs.launch.words import END, Word, words_of

_COMPLETED_BY = {"command": ("args",), "entrypoint": ("command", "cmd", "args")}
_KEY_WORDS = 8
"""How far a manifest's key may be ahead of the program's name."""
_LIST_LINES = 20
_ADVICE = re.compile(
    r"(?<![\w/=.-])(?:try|tried|trying|without|work(?:s|ed|ing|arounds?)?|fix(?:es|ed)?|avoids?|fine"
    r"|away|helps?|instead|should|consider|please|remov\w+|unless|if|disappears?)(?![\w/=-])",
    re.IGNORECASE,
)
_ANOTHER_PROGRAM = re.compile(r"bench|router|vllm|curl|eval\b|^pip\b|nvidia-smi|^usage:", re.I)
_SETTING = re.compile(r"^([a-z][a-z0-9_-]+): +([\w.\"'-]+)\s*(?:#.*)?$")


class Run(NamedTuple):
    """Flags that belong together. Lines are counted from 0."""

    line: int
    given: list[Given]
    key: str = ""
    is_doubtful: bool = False
    """The words around it sound like advice or a trial, and not like what was run."""


class Launches(NamedTuple):
    commands: list[Run]
    loose: list[Run]
    """Flags with no program in front."""
    defaults: dict[int, str]
    """By line: a variable that nothing sets, whose default was taken."""


def launches_in(lines: Sequence[str], program: re.Pattern[str], parser: Parser) -> Launches:
    """`program` matches the end of what starts a server, in words joined by a space."""
    variables = Variables("\n".join(_past_a_prompt(lines, program)))
    lines = [_as_flag(line, parser) for line in variables.expanded().split("\n")]
    words = words_of([_apart(*pair) for pair in itertools.pairwise(["", *lines])])
    starts = [at + 1 for at in range(len(words)) if _ends_in(program, words, at)]
    commands: list[Run] = []
    loose: list[Run] = []
    for start, end in itertools.pairwise([0, *starts, len(words)]):
        reader = FlagReader(words[start:end], parser)
        if start:
            keys = [word.key for word in words[max(start - _KEY_WORDS, 0) : start] if word.key]
            given = reader.run()
            keys += [word.key for word in words[start : start + reader.position] if word.key]
            commands.append(Run(words[start - 1].line, given, keys[-1] if keys else ""))
        loose += _loose(reader, words[start:end], lines)
    commands = [_completed(command, loose) for command in commands]
    return Launches([one for one in commands if one.given], loose, variables.defaults)


def _past_a_prompt(lines: Sequence[str], program: re.Pattern[str]) -> Sequence[str]:
    """Where every command is behind a `#`, that is root's prompt and not a comment."""
    if any(program.search(re.split(r"(?<!\S)#", line)[0]) for line in lines):
        return lines
    return [re.sub(r"^[^#]*#+ *", "", line) if program.search(line) else line for line in lines]


def _as_flag(line: str, parser: Parser) -> str:
    """A line of a configuration file stands for a flag."""
    match = _SETTING.match(line)
    if not match or not parser.knows(flag := "--" + match[1].replace("_", "-")):
        return line
    # The first word parts it from any command above.
    return {"true": f"{END} {flag}", "false": END}.get(match[2].lower(), f"{END} {flag} {match[2]}")


def _apart(above: str, line: str) -> str:
    """A remark on a flag may come right below a command, and is no part of it."""
    is_remark = re.match(r"[-*? ]*`--", line) or (
        re.match(r"[-*? ]*--", line) and _ADVICE.search(line.partition(" #")[0])
    )
    return f"{END} {line}" if is_remark and not above.endswith("\\") else line


def _ends_in(program: re.Pattern[str], words: Sequence[Word], at: int) -> bool:
    text = f"{words[at - 1].text if at else ''} {words[at].text}"
    return any(match.end() == len(text) for match in program.finditer(text))


def _loose(reader: FlagReader, words: Sequence[Word], lines: Sequence[str]) -> Iterator[Run]:
    opening = reader.position
    while (at := reader.position) < len(words):
        word = words[at]
        if word.opens or word.text == END:
            opening = at
        if not (word.text.startswith("--") and FLAG.fullmatch(word.text)):
            reader.position += 1
            continue
        ahead = " ".join(each.text for each in words[max(opening, at - 40) : at])
        given = reader.run()
        if not _ANOTHER_PROGRAM.search(ahead.lstrip(f"{END} ")):
            above = reversed(lines[max(word.line - _LIST_LINES, 0) : word.line])
            heading = next(
                (line for line in above if re.match(r"(?!\d+\.|[-*?`]+[ -]).", line)), ""
            )
            around = lines[word.line].partition(" #")[0] + f" {heading}" * heading.rstrip(
                "*"
            ).endswith(":")
            yield Run(word.line, given, words[opening].key, bool(_ADVICE.search(around)))


def _completed(command: Run, loose: list[Run]) -> Run:
    """A manifest may give the program under one key, and its flags under another."""
    rests = [run for run in loose if run.key in _COMPLETED_BY.get(command.key, ())]
    if not rests:
        return command
    rest = min(rests, key=lambda run: abs(run.line - command.line))
    loose.remove(rest)
    return command._replace(given=command.given + rest.given)
