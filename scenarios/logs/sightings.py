"""The symptoms of one boot as they come, and which of them gives the verdict."""

from collections import deque
from dataclasses import dataclass, field

from msgspec.structs import replace

from slotsim.scenarios.logs.page import Line
from slotsim.scenarios.logs.reading import Sighting, Symptom
from slotsim.scenarios.logs.tracebacks import TRACEBACK_LINES

_MOST_MESSAGES = 64
_MOST_OTHERS = 8
_MOST_RANKS = 1024
_WEIGHTS = {"surplus": 6, "exhaustion": 5, "crash": 4, "leak": 3, "stall": 2, "unknown": 1}
"""For a symptom with no sum."""


@dataclass
class Sightings:
    line: int
    """Where the boot begins."""
    sightings: dict[Symptom, Sighting] = field(default_factory=dict)
    frames: deque[tuple[int, str]] = field(default_factory=lambda: deque(maxlen=64))

    @property
    def failed_at(self) -> int | None:
        """The line of the symptom that gives the verdict."""
        return self._ranked()[-1].line if self.sightings else None

    def see(self, symptom: Symptom, line: Line, *, quoted: bool = False) -> None:
        """Note a symptom. One in quotes is a traceback's source line, and is not a repeat."""
        sighting = self.sightings.pop(symptom, None) or Sighting(
            symptom=symptom, line=line.number, repeats=0, functions=self._traceback(line.number)
        )
        ranks = dict.fromkeys(filter(None, (*sighting.ranks, line.rank)))
        self.sightings[symptom] = replace(
            sighting,
            line=sighting.line if sighting.repeats else line.number,
            repeats=sighting.repeats + (not quoted),
            ranks=tuple(ranks)[:_MOST_RANKS],
        )
        if len(self.sightings) > _MOST_MESSAGES:
            # The first of the least telling stays, since it shows how the trouble began.
            del self.sightings[sorted(self.sightings, key=_weight)[1]]

    def frame(self, function: str, number: int) -> None:
        self.frames.append((number, function))
        # Some pastes put the frames below the error, innermost first.
        last = next(reversed(self.sightings.values()), None)
        if last is None or last.repeats != 1 or not last.line < number < last.line + 64:
            return
        below = sum(line > last.line for line, _ in self.frames)
        if number - last.line == below == len(last.functions) + 1:
            self.sightings[last.symptom] = replace(last, functions=(function, *last.functions))

    def verdict(self, silence: Symptom) -> tuple[Sighting, tuple[Sighting, ...]]:
        """The most telling sighting, or else the silence, and the others that add to it."""
        ranked = self._ranked()
        lead = ranked.pop() if ranked else Sighting(symptom=silence, line=0, repeats=0)
        others = [one for one in ranked if _adds_to(one.symptom, lead.symptom)]
        others.sort(key=lambda one: one.line)
        return lead, tuple(others[:1] + others[1:][1 - _MOST_OTHERS :])

    def _ranked(self) -> list[Sighting]:
        seen = [replace(one, repeats=max(one.repeats, 1)) for one in self.sightings.values()]
        # A stable sort, so that the last of equally telling symptoms leads. But one crash brings
        # on others, as the remaining ranks fall over.
        seen.sort(key=lambda one: -one.line if one.symptom.verdict == "crash" else 0)
        return sorted(seen, key=lambda one: _weight(one.symptom))

    def _traceback(self, number: int) -> tuple[str, ...]:
        functions: list[str] = []
        for line, function in reversed(self.frames):
            if number - line > TRACEBACK_LINES:
                break
            functions.insert(0, function)
            number = line
        return tuple(functions)


def _weight(symptom: Symptom) -> tuple[int, int]:
    """A wrong sum explains a pool that later runs out, and a whole message beats a part of one."""
    kind = 7 if symptom.delta else _WEIGHTS.get(symptom.verdict, 0)
    detail = sum(len(one.terms) for one in symptom.sums) if symptom.sums else len(symptom.notes)
    return kind, detail


def _adds_to(symptom: Symptom, lead: Symptom) -> bool:
    """Whether it is news beside the lead, and not a routine line or a bare copy of the lead."""
    if symptom.verdict in ("balanced", "unknown"):
        return bool(symptom.wording)
    if symptom.sums:
        return not set(symptom.sums) <= set(lead.sums)
    return bool(symptom.notes or symptom.summary != lead.summary)
