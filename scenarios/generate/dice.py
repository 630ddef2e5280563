"""The source of every choice. Seeded dice serve the fuzzer, and Hypothesis supplies its own.

Each choice is a small whole number for which 0 is the plainest outcome, so Hypothesis can shrink.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

Choice = TypeVar("Choice")


class Dice:
    def __init__(self, below: Callable[[int], int]) -> None:
        self.below = below
        """A whole number from 0 up to, but not including, the argument."""

    def between(self, lowest: int, highest: int) -> int:
        return lowest + self.below(max(highest - lowest + 1, 1))

    def chance(self, percent: int) -> bool:
        return self.below(100) >= 100 - percent

    def pick(self, choices: Sequence[Choice]) -> Choice:
        return choices[self.below(len(choices))]

    def weighted(self, weights: Mapping[Choice, int]) -> Choice:
        roll = self.below(sum(weights.values()))
        for choice, weight in weights.items():
            roll -= weight
            if roll < 0:
                return choice
        raise ValueError("no choice has any weight")


def seeded(seed: int, run: int) -> Dice:
    """Of `Random`'s methods, only `random()` is promised to stay the same in every Python."""
    uniform = random.Random(seed << 64 | run).random
    return Dice(lambda bound: int(uniform() * bound))
