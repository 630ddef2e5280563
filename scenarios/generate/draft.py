"""Settings that are drawn one by one, each to suit those that are held or drawn already."""

from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.features import feature_of

_FAVOURED_PERCENT = 90
"""Not all, so that a search learns which of the features that it favours together matter."""


class Draft:
    """A key that is held, or that the engine lacks, is left as it is and costs no roll."""

    def __init__(
        self,
        dice: Dice,
        held: Mapping[str, Any],
        keys: Set[str],
        favoured: Set[str],
        events: Set[str],
        is_spare: bool = False,
    ) -> None:
        self.dice = dice
        self.values: dict[str, Any] = dict(held)
        """Keys of `[sim]` and `[config]` together."""
        self.events, self.favoured = events, favoured
        self.go_together: Callable[[Mapping[str, Any]], bool] = lambda _: True
        """An engine's draw may set this, so that no choice is made that it would not start with."""
        self._keys, self._is_spare = keys, is_spare

    def branch(self, held: Mapping[str, Any], *, without: Set[str]) -> "Draft":
        """A draft for one of several servers, which draws none of the keys `without`."""
        keys = self._keys - without
        return Draft(self.dice, held, keys, self.favoured, self.events, self._is_spare)

    def can_draw(self, key: str) -> bool:
        return key not in self.values and key in self._keys

    def set(self, key: str, draw: Callable[[], Any]) -> Any:
        if self.can_draw(key):
            self.values[key] = draw()
        return self.values.get(key)

    def choose(self, key: str, choices: Sequence[Any]) -> Any:
        """Put the plainest choice first. One that is repeated is likelier."""
        return self.set(key, lambda: self._pick(key, self._suitable(key, choices) or choices))

    def sometimes(self, key: str, percent: int, choices: Sequence[Any] = (True,)) -> None:
        is_wanted = self.can_draw(key) and self.wants(key, percent, choices)
        if is_wanted and self._suitable(key, choices):
            self.choose(key, choices)

    def wants(self, key: str, percent: int, choices: Sequence[Any] = (True,)) -> bool:
        """Whether to have an optional setting. At 0 or 100 percent, other settings have decided."""
        if 0 < percent < 100 and self._favoured(key, choices):
            percent = _FAVOURED_PERCENT
        elif percent < 100 and self._is_spare:
            percent = 0
        return self.dice.chance(percent)

    def _pick(self, key: str, choices: Sequence[Any]) -> Any:
        favoured = self._favoured(key, choices)
        is_led = favoured and self.dice.chance(_FAVOURED_PERCENT)
        return self.dice.pick(favoured if is_led else choices)

    def _favoured(self, key: str, choices: Sequence[Any]) -> list[Any]:
        return [each for each in choices if feature_of(key, each) in self.favoured]

    def _suitable(self, key: str, choices: Sequence[Any]) -> list[Any]:
        return [each for each in choices if self.go_together(self.values | {key: each})]
