"""Settings that are drawn one by one, each to suit those that are held or drawn already."""

from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

from slotsim.scenarios.generate.dice import Dice


class Draft:
    """A key that is held, or that the engine lacks, is left as it is and costs no roll."""

    def __init__(
        self,
        dice: Dice,
        held: Mapping[str, Any],
        keys: Set[str],
        favoured: Set[str],
        events: Set[str],
    ) -> None:
        self.dice = dice
        self.values: dict[str, Any] = dict(held)
        """Keys of `[sim]` and `[config]` together."""
        self.events, self.favoured = events, favoured
        self.go_together: Callable[[Mapping[str, Any]], bool] = lambda _: True
        """An engine's draw may set this, so that no choice is made that it would not start with."""
        self._keys = keys

    def branch(self, held: Mapping[str, Any], *, without: Set[str]) -> "Draft":
        """A draft for one of several servers, which draws none of the keys `without`."""
        return Draft(self.dice, held, self._keys - without, self.favoured, self.events)

    def can_draw(self, key: str) -> bool:
        return key not in self.values and key in self._keys

    def set(self, key: str, draw: Callable[[], Any]) -> Any:
        if self.can_draw(key):
            self.values[key] = draw()
        return self.values.get(key)

    def choose(self, key: str, choices: Sequence[Any]) -> Any:
        """Put the plainest choice first. One that is repeated is likelier."""
        return self.set(key, lambda: self.dice.pick(self._suitable(key, choices) or choices))

    def sometimes(self, key: str, percent: int, choices: Sequence[Any] = (True,)) -> None:
        if self.can_draw(key) and self.dice.chance(percent) and self._suitable(key, choices):
            self.choose(key, choices)

    def _suitable(self, key: str, choices: Sequence[Any]) -> list[Any]:
        return [each for each in choices if self.go_together(self.values | {key: each})]
