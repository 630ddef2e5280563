"""Find an engine's phrases in a log, in order and in bounded memory. A dialect reads each one."""

import abc
import re
from collections.abc import Callable, Iterable, Sequence

from slotsim.scenarios.logs.launch.excerpt import Excerpt
from slotsim.scenarios.logs.launch.launcher import Launcher
from slotsim.scenarios.logs.page import Line, Page, phrase
from slotsim.scenarios.logs.reading import Boot
from slotsim.scenarios.logs.skim import Block, skimmed
from slotsim.scenarios.logs.tracebacks import Tracebacks

Match = re.Match[str]
Handler = Callable[[Match], int | None]
"""It may give the position up to which it has used the text."""

_LOOKAHEAD_CHARACTERS = 1 << 16
"""More than any phrase is long, the arguments line included."""


class PhraseScanner(abc.ABC):
    def __init__(self, launcher: Launcher, cues: Sequence[bytes]) -> None:
        self.excerpt = Excerpt(launcher)
        self._cues = cues
        self._page = Page(self.excerpt.add)
        self._tracebacks = Tracebacks(self._page)
        self._used = 0
        self._handlers = {phrase(text): handler for text, handler in self._phrases().items()}

    def read(self, blocks: Iterable[bytes], notes: list[str]) -> list[Boot]:
        """As `Dialect.read`."""
        is_blank, has_skipped_cues = True, False
        for block in skimmed(blocks, self._cues):
            is_blank = is_blank and not block.squeezed
            if block.close:
                self._page.add(block.data, block.line)
                self._scan(len(self._page.text) - _LOOKAHEAD_CHARACTERS)
            else:
                self._scan(len(self._page.text))
                self._skip(block)
                has_skipped_cues |= block.cued
        self._scan(len(self._page.text))
        if has_skipped_cues:
            notes.append(
                "The log repeats its messages for megabytes. The first and the last were read, and "
                "those between were sampled, so there may be more repeats and boots than are "
                "counted."
            )
        if self.excerpt.is_cut:
            notes.append("The log has so many launch commands that only the first were read.")
        return [] if is_blank else self._finish()

    @abc.abstractmethod
    def _phrases(self) -> dict[str, Handler]:
        """By a pattern for `phrase`."""

    @abc.abstractmethod
    def _skip(self, block: Block) -> None:
        """This block is not read closely."""

    @abc.abstractmethod
    def _leave(self, end: int) -> None:
        """The page's text up to here is about to be forgotten."""

    @abc.abstractmethod
    def _finish(self) -> list[Boot]: ...

    def _handlers_for(self, lower: str) -> dict[re.Pattern[str], Handler]:
        return self._handlers

    def _scan(self, limit: int) -> None:
        """Handle the phrases that begin before `limit`, then forget the text up to there."""
        if limit <= 0:
            return
        page = self._page
        if limit < len(page.text):
            # Never between a key and its number: the key is read backwards from the `=`.
            limit = page.lower.rfind(",", 0, limit) + 1 or limit
        handlers = self._handlers_for(page.lower)
        found = [one for pattern in handlers for one in pattern.finditer(page.lower)]
        for match in sorted(found, key=re.Match.start):
            if self._used <= match.start() < limit:
                used = handlers[match.re](match)
                self._used = match.end() if used is None else used
        self._leave(limit)
        page.drop(limit)
        self._used = max(self._used - limit, 0)

    def _line(self, match: Match) -> Line:
        return self._page.line_at(match.start())
