"""Give a scenario's prompts varied tokens, and keep exactly the prefixes that they share.

In `42*100` every slot of a real model holds nearly the same values, so a mix-up goes unseen.
Where a prompt repeats the stand-in model's answer, it must repeat the real model's.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from slotsim.scenarios.events import Event, Open, Submit
from slotsim.tokens import continuation

Piece = tuple[int | str, int, int]
"""A made-up text by its number or a request's answer by its id, and the part of it to take."""


class Exchange(NamedTuple):
    """A request as slotsim's model has it."""

    submit: Submit
    context: tuple[int, ...]
    """Its prompt, after its session's history."""
    answer: tuple[int, ...]

    @property
    def is_stopped(self) -> bool:
        return not self.submit.ignore_eos and not set(self.submit.stop).isdisjoint(self.answer)


def exchanges_of(events: Iterable[Event], ends: Mapping[str, str]) -> dict[str, Exchange]:
    exchanges: dict[str, Exchange] = {}
    histories: dict[str | None, tuple[int, ...]] = {}
    for event in events:
        if isinstance(event, Open):
            histories.pop(event.session, None)
        elif isinstance(event, Submit):
            context = histories.get(event.session, ()) + event.tokens
            answer = continuation(context, event.generate)
            stops = (at for at, token in enumerate(answer, 1) if token in event.stop)
            answer = answer if event.ignore_eos else answer[: next(stops, None)]
            exchanges[event.id] = Exchange(event, context, answer)
            if event.session and ends.get(event.id) not in ("abort", "rejected"):
                histories[event.session] = context + answer
    return exchanges


class Texts:
    """A tree of all the contexts and answers, in which each branch is a text of its own."""

    def __init__(self, exchanges: Mapping[str, Exchange]) -> None:
        self._children: dict[tuple[int, int], int] = {}
        self._places: list[tuple[int | str, int]] = [(0, 0)]
        # The shortest first, so that an answer is in the tree before any prompt that repeats it.
        ordered = sorted(exchanges.items(), key=lambda item: len(item[1].context))
        for number, (name, exchange) in enumerate(ordered):
            node, first_new = 0, len(self._places)
            for token in exchange.context:
                node = self._child(node, token, (number, len(self._places) - first_new))
            for index, token in enumerate(exchange.answer):
                node = self._child(node, token, (name, index))

    def pieces(self, tokens: Sequence[int], start: int = 0) -> list[Piece]:
        """For `tokens[start:]`, where `tokens` begin a context or its answer."""
        nodes = itertools.accumulate(tokens, lambda at, token: self._children[at, token], initial=0)
        places = [self._places[node] for node in nodes][start + 1 :]
        runs = (list(run) for _, run in itertools.groupby(places, key=lambda place: place[0]))
        return [(run[0][0], run[0][1], run[-1][1] + 1) for run in runs]

    def _child(self, node: int, token: int, place_if_new: tuple[int | str, int]) -> int:
        if (node, token) not in self._children:
            self._children[node, token] = len(self._places)
            self._places.append(place_if_new)
        return self._children[node, token]
