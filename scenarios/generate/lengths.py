"""Draw prompts that share prefixes, with lengths on and beside the configuration's boundaries."""

import itertools

from slotsim.scenarios.events import Submit
from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.geometry import Shape
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.prompts import format_tokens, prompt_length
from slotsim.tokens import continuation

_LEAST_REACH_TOKENS = 64
"""Prompts reach at least this far past two of the widest boundaries."""
_TAIL_TOKENS = (42, 43, 44, 45)
_LONGEST_OUTPUT = 80
_RECALLED = 6
"""A prompt builds on one of the last few, which are likelier to be in a small cache still."""


class Prompts:
    """Remembers what a scenario has asked so far, so that later requests can hit its cache."""

    def __init__(self, dice: Dice, space: Space, shape: Shape) -> None:
        self._dice = dice
        self._hit_percent = space.prefix_hit_percent // dice.pick((1, 1, 1, 3))
        self._earlier: list[Submit] = []
        self._old: list[Submit] = []
        """All that are long enough to be worth a transfer."""
        self._prefetch_tokens = shape.prefetch_tokens
        self._least_cached = max(shape.page_tokens, 16, shape.scan_tokens * bool(shape.state_slots))
        self._roots = itertools.count(50)
        self._pool_tokens, self._page_size = shape.pool_tokens, shape.page_tokens
        self._interval, self._scan = shape.track_tokens, shape.scan_tokens
        self._drafts = shape.drafts
        units = [shape.page_tokens, *shape.boundaries]
        widest = space.longest_prompt or max(2 * max(units) + _LEAST_REACH_TOKENS, 200)
        self._longest = max(min(widest, shape.pool_tokens - 8), 1)
        units.append(shape.chunk_tokens)
        self._units = [unit for unit in units if 1 < unit <= self._longest] or [2]

    def remember(self, submit: Submit) -> None:
        if submit.session is None:
            self._earlier = [*self._earlier[1 - _RECALLED :], submit]
            if prompt_length(submit.prompt) >= self._least_cached:
                self._old.append(submit)

    def prompt(self) -> tuple[str, int]:
        """A prompt and its length."""
        dice = self._dice
        hit = self._earlier and dice.chance(self._hit_percent)
        base = self._prefix(dice.pick(self._earlier[::-1])) if hit else ()
        if hit and dice.chance(20):
            length = len(base)
        elif dice.chance(2):
            length = max(min(self._pool_tokens, 4 * self._longest) - dice.below(10), len(base), 1)
        else:
            length = self.length_past(len(base))
        tail = dice.pick(_TAIL_TOKENS) if hit else next(self._roots)
        return format_tokens(base + (tail,) * (length - len(base))), length

    def sibling(self, submit: Submit) -> str:
        """The same prompt again, or the start of it."""
        tokens = submit.tokens
        length = self._dice.between(1, len(tokens)) if self._dice.chance(50) else len(tokens)
        return format_tokens(tokens[:length])

    def filler(self) -> str:
        """A prompt that shares nothing, and is just long enough to leave a state in the tree."""
        return f"{next(self._roots)}*{min(max(self._scan, self._page_size), self._longest)}"

    def document(self) -> str:
        """A prompt that shares nothing, and is long enough to be worth a transfer."""
        start = min(max(self._least_cached, self._prefetch_tokens), self._pool_tokens * 3 // 4)
        return f"{next(self._roots)}*{self.length_past(max(start - 1, 0))}"

    def head_and_whole(self) -> tuple[str, str]:
        """A prompt that shares nothing, and its start. Each part is worth a transfer if it fits."""
        root, least = next(self._roots), max(self._least_cached, self._prefetch_tokens)
        pages = -(-least // self._page_size) * self._page_size
        head, rest = (
            max(min(pages * self._dice.pick((1, 1, 2)), self._pool_tokens // 3), 1)
            for _ in range(2)
        )
        return f"{root}*{head}", f"{root}*{head + rest}"

    def flood(self) -> tuple[str, int]:
        """A prompt that shares nothing and takes much of the pool, and its length."""
        length = max(self._pool_tokens * self._dice.between(8, 18) // 20, 1)
        return f"{next(self._roots)}*{length}", length

    def stranger(self, length: int) -> str:
        """A prompt that shares nothing."""
        return f"{next(self._roots)}*{max(length, 1)}"

    def returning(self) -> str:
        """An old prompt or the start of one, mostly with a new end. The oldest are likeliest."""
        dice, count = self._dice, len(self._old)
        if not count:
            return self.document()
        old = self._old[min(dice.below(count), dice.below(count))]
        base = self._prefix(old)
        if dice.chance(20):  # Most of it, which splits a node and is still worth a transfer.
            base = old.tokens[: len(old.tokens) * dice.between(2, 3) // 4]
        extra = self.length_past(len(base)) - len(base) if dice.chance(35) else dice.below(4)
        return format_tokens(base + (dice.pick(_TAIL_TOKENS),) * extra)

    def turn(self, history_tokens: int) -> tuple[str, int]:
        """A session's next turn, and the length of the whole conversation with it."""
        length = self.length_past(history_tokens)
        return format_tokens((self._dice.pick(_TAIL_TOKENS),) * (length - history_tokens)), length

    def length_past(self, start: int) -> int:
        dice = self._dice
        room = self._longest - start
        if room < 2 or dice.chance(15):
            return start + dice.between(1, 4)
        if dice.chance(22):
            return start + dice.between(1, room)
        if self._interval and dice.chance(35):
            # The prefill has a state to donate, and with overlap the next forward tracks another.
            brink = (start + self._scan + self._interval) // self._interval * self._interval - 1
            if brink <= self._longest:
                # A verify covers several tokens, so with drafts the brink is that much wider.
                return brink - dice.between(0, self._drafts) if self._drafts else brink
        unit = dice.pick(self._units)
        boundary = (start // unit + dice.pick((1, 1, 2, 2, 3))) * unit
        if boundary > self._longest:
            boundary = (start // unit + 1) * unit
        return max(start + 1, boundary + dice.pick((0, 0, 0, -1, -1, 1, 1, -2, -3, 2)))

    def generate(self, length: int) -> int:
        """How many tokens to ask for: a few, or enough to end at or just past a boundary."""
        dice = self._dice
        if self._drafts and dice.chance(40):
            # A step's accepted drafts can carry a request past a boundary that it ends short of.
            room = -length % (self._interval or dice.pick(self._units))
            if 2 < room <= 4 * self._drafts:
                return max(room - dice.between(0, self._drafts - 1), 2)
        style = dice.weighted({"few": 12, "boundary": 4, "fill": 1})
        if style == "boundary":
            unit = self._interval or dice.pick(self._units)
            count = -length % unit + dice.between(-self._drafts, 4)
            if 1 <= count <= _LONGEST_OUTPUT:
                return count
        if style == "fill":
            return dice.between(20, _LONGEST_OUTPUT)
        return dice.pick((1, 1, 2, 3, 3, 4, 6, 10))

    def _prefix(self, earlier: Submit) -> tuple[int, ...]:
        dice, tokens = self._dice, earlier.tokens
        cut = dice.weighted({"whole": 5, "answered": 2, "boundary": 2, "anywhere": 2})
        if cut == "answered":
            return tokens + continuation(tokens, min(earlier.generate, 4 * _LONGEST_OUTPUT))
        if cut == "boundary":
            unit = dice.pick(self._units)
            return tokens[: unit * dice.between(1, len(tokens) // unit)]
        return tokens if cut == "whole" else tokens[: dice.between(1, len(tokens))]
