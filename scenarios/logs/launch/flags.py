"""Read a run of flags as argparse would, but go on past what it would refuse, and say what."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from slotsim.scenarios.logs.launch.parser import Flag, Parser
from slotsim.scenarios.logs.launch.words import END, Word
from slotsim.scenarios.logs.prose import NEGATION
from slotsim.scenarios.settings import Value

FLAG = re.compile(r"(--?[A-Za-z][\w-]{0,80})(?:[:.!?]|=(.*))?", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:\w{1,40}|[@*]|\.\.\.)?|\{[\w.]+\}|%\w+%")
_SHOWN = re.compile(r"[-+]?\d[\w.,>]{0,15}|[a-zA-Z_]{1,20}")
"""A value that a note may repeat."""
_FLAG_NAME = re.compile(r"--[a-z]{1,16}\d{0,3}[a-z]{0,8}(?:[-_][a-z]{0,16}\d{0,3}[a-z]{0,8})*+")
_SECRET = re.compile(r"key|secret|passw|credential|auth", re.IGNORECASE)
_TOKEN = re.compile(r"(?<!per)[-_]token$", re.IGNORECASE)
"""A secret too, but only in a flag that no release has."""
_CONTRASTS = ("but", "or", "unless", "vs", "adding", "removing")
_CONSTANTS: dict[str, Value] = {"True": True, "False": False}


class Given(NamedTuple):
    """One flag of a command. A variable that may hold flags has no name."""

    spelling: str
    """Empty for a word that may be a secret, which no report repeats."""
    name: str
    line: int
    value: Value | None = None
    problem: str = ""
    """Why it has no value."""
    remark: str = ""
    """What is odd about the flag itself."""
    text: str = ""
    """For free text with an unknown variable in it: the rest may still name a model."""


class FlagReader:
    def __init__(self, words: Sequence[Word], parser: Parser) -> None:
        self._words, self._parser = words, parser
        self._near_a_secret = False
        """The last flag that was named takes a secret, which a wrapped line may go on with."""
        self._awaits_a_secret = False
        """That flag has had no value, so the next word may be it."""
        self.position = 0

    def run(self, *, after_a_program: bool = False) -> list[Given]:
        """From `position` to where the command ends, or prose or another key begins."""
        given: list[Given] = []
        prose = 0
        while (word := self._peek()).text != END and prose < 2:
            if word.key and word.text.startswith("-") and (given or after_a_program):
                break
            if flag := FLAG.fullmatch(self._whole_flag()):
                if prose and any(one.spelling == flag[1] for one in given):
                    break  # A sentence that compares two values.
                given.append(self._flag(word, flag[1], flag[2]))
                prose = 0
                continue
            if word.opens and not word.text.startswith("$") and not self._is_a_tail(given):
                break
            self.position += 1
            is_the_model = not given and re.search(r"model|path|ckpt", word.text, re.IGNORECASE)
            if not is_the_model and (variable := _VARIABLE.fullmatch(word.text)):
                shown = "" if self._near_a_secret else _named(variable[0])
                given.append(Given(shown, "", word.line))
            prose += _prose_in(word, given)
        return given

    def _peek(self, ahead: int = 0) -> Word:
        at = self.position + ahead
        return self._words[at] if at < len(self._words) else Word(END, -1)

    def _whole_flag(self) -> str:
        """The word at hand, with its rest if a terminal wrapped a flag there."""
        text, rest = self._peek().text, self._peek(1)
        if rest.wrapped and text.startswith("-") and "=" not in text:
            joined = text + rest.text
            if self._parser.knows(joined.partition("=")[0]):
                self.position += 1
                return joined
        return text

    def _is_a_tail(self, given: list[Given]) -> bool:
        """Whether the word at hand is a model's name, or the rest of a wrapped path."""
        word, following = self._peek(), self._peek(1)
        is_program = word.text.endswith((".py", ".sh", "=", ":"))
        goes_on = self._parser.knows(following.text.partition("=")[0]) and not following.opens
        return goes_on and not is_program and (not given or isinstance(given[-1].value, str))

    def _flag(self, word: Word, spelling: str, attached: str | None) -> Given:
        self.position += 1
        proper = "--" + spelling.lstrip("-").replace("_", "-")
        # One letter is another program's flag, and no short form of ours.
        flags = self._parser.meanings(proper) if len(proper) > 3 else []
        names = sorted({flag.name for flag in flags})
        if len(names) > 1 and not self._parser.knows(proper):
            self._texts("*", attached)
            return Given(spelling, "", word.line, remark=f"is short for {len(names)} flags")
        remark = "" if proper == spelling else f"was read as {proper}"
        if flags:
            is_secret = any(_SECRET.search(one.name) and one.reads == "text" for one in flags)
        else:
            is_secret = bool(_SECRET.search(proper) or _TOKEN.search(proper))
            is_a_part = self._awaits_a_secret or (self._near_a_secret and word.wrapped)
            if is_secret or is_a_part or not _FLAG_NAME.fullmatch(spelling):
                self._near_a_secret |= is_secret
                self._awaits_a_secret = not self._texts("?", attached) and is_secret
                return Given("", "", word.line, remark="is unknown")
            flags, remark = [Flag(proper[2:].replace("-", "_"), "?", "text")], "is unknown"
        flag = flags[-1]
        given = Given(spelling, flag.name, word.line, remark=remark)
        texts = self._texts(flag.takes, attached)
        self._near_a_secret, self._awaits_a_secret = is_secret, is_secret and not texts
        if flag.takes == "0":
            return self._switch(given, flag, attached)
        if flag.reads == "ignored" and len(flags) == 1:
            return given
        if not texts:
            problem = "" if flag.takes in "?*" else "has no value"
            return given._replace(value=None if problem else True, problem=problem)
        return self._valued(given, flags, texts[0])

    def _texts(self, takes: str, attached: str | None) -> list[str]:
        if attached or takes == "0":
            return [attached] if attached else []
        self.position += self._peek().text in ("=", ":")
        texts: list[str] = []
        while not texts or takes in "+*":
            word = self._peek()
            if word.text in (END, "--") or FLAG.fullmatch(word.text) or word.key:
                break
            if word.opens and (takes in "?*+" and not word.text[:1].isdigit()):
                break
            if texts and texts[0].isdigit() and not word.text.isdigit():
                break
            texts.append(word.text)
            self.position += 1
        return texts

    def _switch(self, given: Given, flag: Flag, attached: str | None) -> Given:
        """A parser takes no value here, but people and their templates write one."""
        stated = (attached or self._peek().text).lower()
        self.position += not attached and stated in ("true", "false", "off")
        if stated in ("false", "0", "no", "off") or (attached and stated not in ("true", "1")):
            return given._replace(problem="takes no value, but has one")
        constant = None if flag.reads == "ignored" else flag.reads[1:]
        return given._replace(value=_CONSTANTS.get(constant or "", constant))

    def _valued(self, given: Given, flags: list[Flag], text: str) -> Given:
        is_free = any(flag.reads == "text" for flag in flags)
        rest, beyond = self._peek(), self._peek(1)
        if rest.wrapped and not is_free and not FLAG.fullmatch(rest.text):
            stands_alone = beyond.line != rest.line or FLAG.fullmatch(beyond.text)
            if stands_alone and self._parser.value(flags, text + rest.text) is not None:
                text, self.position = text + rest.text, self.position + 1
                rest = beyond
        if variable := _VARIABLE.search(text):
            return given._replace(
                problem=f"is set by {_named(variable[0])}, whose value is unknown",
                text=text if is_free else "",
            )
        is_one_line = rest.line == self._words[self.position - 1].line
        goes_on = re.fullmatch(r"[-+*/]+|\d{3}|[kKMG]i?", rest.text) and rest.text not in "--"
        if text.isdigit() and is_one_line and goes_on and flags[-1].takes == "1":
            return given._replace(problem="has more than one word for its value")
        value = self._parser.value(flags, re.sub(r"(?<=\w)[.:!?]$", "", text))
        if value is None:
            shown = f" {text}" if _SHOWN.fullmatch(text) else ""
            return given._replace(problem=f"has a value{shown} that the engine's parser refuses")
        if isinstance(value, float) and not math.isfinite(value):
            return given._replace(problem="is no finite number")
        return given._replace(value=value)


def _prose_in(word: Word, given: list[Given]) -> int:
    """2 if a word that is no flag ends the command, and 1 if a second such word would."""
    text = word.text.lower()
    if text in _CONTRASTS or NEGATION.fullmatch(text):
        return 2
    may_be_a_name = not given or word.wrapped or given[-1].value is None
    may_be_a_name = may_be_a_name or isinstance(given[-1].value, str)
    return text.isalpha() * (1 if may_be_a_name or text == "and" else 2)


def _named(variable: str) -> str:
    return "an expression" if variable in ("$", "$...") else variable
