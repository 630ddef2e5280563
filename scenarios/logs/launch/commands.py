"""Find the commands that launch a server among other lines, and the flags that stand alone."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from slotsim.scenarios.logs.launch import manifests, remarks
from slotsim.scenarios.logs.launch.flags import FLAG, FlagReader, Given
from slotsim.scenarios.logs.launch.parser import Parser
from slotsim.scenarios.logs.launch.variables import Variables
from slotsim.scenarios.logs.launch.words import END, Word, words_of

_COMPLETED_BY = {"command": ("args",), "entrypoint": ("command", "cmd", "args")}
_KEY_WORDS = 8
"""How far a manifest's key may be ahead of the program's name."""
_LABEL_WORDS = 16
_NEAREST_KEYS = 6
_MODEL = re.compile(r"(?!-)(?=.*[/\d])[\w$~./@{}:-]{2,400}")
_SETTING = re.compile(r"^([a-z][a-z0-9_-]+): +([\w.\"'-]+)\s*(?:#.*)?$")


class Run(NamedTuple):
    """Flags that belong together. Lines are counted from 0."""

    line: int
    given: list[Given]
    key: str = ""
    doubt: str = ""
    """Why it may not be what the failing server was given."""
    named: str = ""
    """The word right behind the program, if it is no flag and may be a model's path."""


class Launches(NamedTuple):
    commands: list[Run]
    loose: list[Run]
    """Flags with no program in front."""
    defaults: dict[int, str]
    """By line: a variable that nothing sets, whose default was taken."""


def launches_in(
    lines: Sequence[str],
    indents: Sequence[int],
    program: re.Pattern[str],
    parser: Parser,
    is_ours: Callable[[str], bool],
) -> Launches:
    """`program` matches the end of what starts a server, in words joined by a space.

    `is_ours` says whether an argument is one that a sidecar or a probe would not have.
    """
    variables = Variables("\n".join(_past_a_prompt(lines, program)))
    lines = [_as_flag(line, parser) for line in variables.expanded().split("\n")]
    loose = [_removed(lines, at, parser) for at in remarks.removed_lines(lines)]
    for run in loose:
        lines[run.line] = "#"
    words = words_of(
        [
            f"{END} {line}" if remarks.is_a_remark(above, line, parser) else line
            for above, line in itertools.pairwise(["", *lines])
        ]
    )
    starts = [at + 1 for at in range(len(words)) if _ends_in(program, words, at)]
    commands: list[Run] = []
    for start, end in itertools.pairwise([0, *starts, len(words)]):
        reader = FlagReader(words[start:end], parser)
        if start:
            keys = [word.key for word in words[max(start - _KEY_WORDS, 0) : start] if word.key]
            given = reader.run(after_a_program=True)
            keys += [word.key for word in words[start : start + reader.position] if word.key]
            works = remarks.is_said_to_work(words[max(start - _LABEL_WORDS, 0) : start], lines)
            doubt = "may be one that works" if works else ""
            named = words[start].text if start < end and _MODEL.fullmatch(words[start].text) else ""
            commands.append(
                Run(words[start - 1].line, given, keys[-1] if keys else "", doubt, named)
            )
        loose += _loose(reader, words[start:end], lines, parser)
    commands = [_completed(command, loose, lines, indents) for command in commands]
    commands = [one for one in commands if one.given or "/" in one.named]
    # Flags under a key that is left over may be any container's, unless there are no others.
    rivals = [run for run in loose if run.key and any(is_ours(one.name) for one in run.given)]
    sure = rivals if len(rivals) == 1 and not any(one.key for one in commands) else []
    loose = [
        run._replace(doubt="it may be another container's") if run.key and run not in sure else run
        for run in loose
    ]
    return Launches(commands, loose, variables.defaults)


def _past_a_prompt(lines: Sequence[str], program: re.Pattern[str]) -> Sequence[str]:
    """Where every command is behind a `#`, that is root's prompt and not a comment."""
    if any(program.search(re.split(r"(?<!\S)#", line)[0]) for line in lines):
        return lines
    return [re.sub(r"^[^#]*#+ *", "", line) if program.search(line) else line for line in lines]


def _as_flag(line: str, parser: Parser) -> str:
    """A line of a configuration file stands for a flag."""
    match = _SETTING.match(line)
    if not match:
        return line
    flag = "--" + match[1].replace("_", "-")
    # Of the short forms, only those such as `tp` are no ordinary words.
    if not (parser.knows(flag) or (len(match[1]) == 2 and parser.knows(f"{flag}-size"))):
        return line
    # The first word parts it from any command above.
    off = f"--no{flag[1:]}"
    words = {"true": flag, "false": off * parser.knows(off)}
    return f"{END} {words.get(match[2].lower(), f'{flag} {match[2]}')}".rstrip()


def _removed(lines: Sequence[str], at: int, parser: Parser) -> Run:
    words = [word._replace(line=at) for word in words_of([lines[at][1:].strip()])]
    given = FlagReader([word for word in words if word.text != END], parser).run()
    return Run(at, given, doubt="a diff removes it")


def _ends_in(program: re.Pattern[str], words: Sequence[Word], at: int) -> bool:
    text = f"{words[at - 1].text if at else ''} {words[at].text}"
    return any(match.end() == len(text) for match in program.finditer(text))


def _loose(
    reader: FlagReader, words: Sequence[Word], lines: Sequence[str], parser: Parser
) -> Iterator[Run]:
    opening = reader.position
    while (at := reader.position) < len(words):
        word = words[at]
        if word.opens or word.text == END:
            opening = at
        if not (word.text.startswith("--") and FLAG.fullmatch(word.text)):
            reader.position += 1
            continue
        ahead = " ".join(each.text for each in words[max(opening, at - 40) : at]).lstrip(f"{END} ")
        given = reader.run()
        if not remarks.is_another_program(ahead):
            doubt = remarks.doubt_of(lines, word, ahead, parser)
            yield Run(word.line, given, words[opening].key, doubt)


def _completed(command: Run, loose: list[Run], lines: Sequence[str], indents: Sequence[int]) -> Run:
    """A manifest may give the program under one key, and its flags under another."""
    rests = [at for at, run in enumerate(loose) if run.key in _COMPLETED_BY.get(command.key, ())]
    for at in sorted(rests, key=lambda at: abs(loose[at].line - command.line))[:_NEAREST_KEYS]:
        if manifests.are_together(lines, indents, loose[at].line, command.line):
            return command._replace(given=command.given + loose.pop(at).given)
    return command
