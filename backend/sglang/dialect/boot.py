"""All that is noted about one boot while the log is read, and the verdict that it comes to."""

from collections import deque
from dataclasses import dataclass, field

from msgspec.structs import replace

from slotsim.backend.sglang.dialect.arguments import Arguments
from slotsim.backend.sglang.dialect.crashes import TRACEBACK_LINES
from slotsim.backend.sglang.dialect.implied import model_by_arguments, page_size_by_counts
from slotsim.backend.sglang.dialect.page import Line
from slotsim.backend.sglang.dialect.release import ReleaseClues
from slotsim.backend.sglang.dialect.tiers import notes_on
from slotsim.backend.sglang.dialect.traffic import TrafficMeter
from slotsim.backend.sglang.dialect.trail import follow
from slotsim.scenarios.logs.reading import Boot, Sighting, Symptom, TrailLine
from slotsim.scenarios.settings import Config, Model, pools_of

_MOST_MESSAGES = 64
_MOST_OTHERS = 8
_MOST_RANKS = 1024
_MOST_TRAIL_LINES = 50_000
_CHECKS = ("_report_leak", "check_memory", "_check_idle_pools", "_check_busy_pools")


@dataclass
class BootNotes:
    line: int
    arguments: Arguments | None = None
    command: Arguments | None = None
    effective: Config = field(default_factory=dict)
    """What the engine printed once it had worked its sizes out."""
    tree_core: str | None = None
    ready_ranks: set[str] = field(default_factory=set)
    models: set[Model] = field(default_factory=set)
    sightings: dict[Symptom, Sighting] = field(default_factory=dict)
    trail_lines: deque[TrailLine] = field(default_factory=lambda: deque(maxlen=_MOST_TRAIL_LINES))
    frames: deque[tuple[int, str]] = field(default_factory=lambda: deque(maxlen=64))
    meter: TrafficMeter = field(default_factory=TrafficMeter)
    clues: ReleaseClues = field(default_factory=ReleaseClues)

    @property
    def served(self) -> bool:
        return self.meter.busy or bool(self.sightings)

    @property
    def given(self) -> Arguments:
        """The arguments line has the last word. A command fills in for one that is cut short."""
        line, command = self.arguments, self.command
        if line is None or command is None or line.whole:
            return line or command or Arguments()
        names = command.other_names + line.other_names
        return Arguments(
            command.config | line.config,
            names,
            False,
            True,
            command.unread,
            command.notes,
            command.words | line.words,
        )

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

    def close(self, variables: dict[str, str]) -> Boot:
        ranked = self._ranked()
        model = self._model(ranked)
        lead = ranked.pop() if ranked else Sighting(symptom=self._silence(), line=0, repeats=0)
        others = [one for one in ranked if _adds_to(one.symptom, lead.symptom)]
        others.sort(key=lambda one: one.line)
        given = self.given
        config = dict(sorted({**given.config, **self.effective}.items()))
        implied, remarks = page_size_by_counts(lead.symptom, config)
        release, doubts = self.clues.release()
        engine = self._other_engine()
        if engine:
            release, doubts = (
                None,
                (f"{engine} wrote this log, so it is from no release of SGLang.",),
            )
        unread = {name: why for name, why in given.unread.items() if name not in config}
        boot = Boot(
            line=self.line,
            sighting=lead,
            others=tuple(others[:1] + others[1:][1 - _MOST_OTHERS :]),
            config=config,
            other_arguments=tuple(sorted(set(given.other_names))),
            unread_arguments=tuple(unread),
            implied=implied,
            all_arguments=given.whole,
            worked_out=tuple(key for key in self.effective if key not in given.config),
            words=given.words,
            switched_off=tuple(given.switched_off),
            variables=variables,
            pools_shown=pools_of(model) if model else (),
            model=model or model_by_arguments(self.command or given) or model_by_arguments(given),
            tree_core=self.tree_core,
            release=release,
            engine=engine,
            notes=(*given.notes, *unread.values(), *remarks, *doubts, *notes_on(config)),
            traffic=self.meter.traffic(),
        )
        return replace(boot, trail=follow(self.trail_lines, boot.leaked_ids or ()))

    def _ranked(self) -> list[Sighting]:
        seen = [replace(one, repeats=max(one.repeats, 1)) for one in self.sightings.values()]
        # A stable sort, so that the last of equally telling symptoms leads. But one crash brings
        # on others, as the remaining ranks fall over.
        seen.sort(key=lambda one: -one.line if one.symptom.verdict == "crash" else 0)
        return sorted(seen, key=lambda one: _weight(one.symptom))

    def _other_engine(self) -> str | None:
        """A report on SGLang may mention vLLM, and SGLang has used its code."""
        if "SGLang-JAX" in self.clues.engines:
            return "SGLang-JAX"
        is_ours = self.served or self.arguments or self.effective
        return "vLLM" if "vLLM" in self.clues.engines and not is_ours else None

    def _traceback(self, number: int) -> tuple[str, ...]:
        functions: list[str] = []
        for line, function in reversed(self.frames):
            if number - line > TRACEBACK_LINES:
                break
            functions.insert(0, function)
            number = line
        return tuple(functions)

    def _model(self, seen: list[Sighting]) -> Model | None:
        pools = {one.symptom.pool for one in seen}
        pools |= {line.pool for one in seen for line in one.symptom.sums}
        signs = {*self.models, self.meter.model, *pools}
        if signs & {"mamba", "checkpoint"}:
            return "swa+mamba" if "swa" in signs else "mamba"
        if "swa" in signs:
            return "swa"
        return "full" if "full" in signs else None

    def _silence(self) -> Symptom:
        if self._other_engine() == "vLLM":
            summary = "this is a log of vLLM, and slotsim reads only SGLang's"
            return Symptom(verdict="unknown", pool=None, summary=summary, missing=("SGLang's log",))
        notes = []
        if self.meter.traffic().retractions:
            notes.append("A retraction is how the engine copes with a full pool, and is no fault.")
        if any(function in _CHECKS for _, function in self.frames):
            notes.append("A traceback shows that the engine's check failed, but not its message.")
        elif self.frames:
            notes.append("There is a traceback, but no error in it that is known to name a pool.")
        return Symptom(
            verdict="unknown",
            pool=None,
            summary="no pool fault and no pool counts are in this log",
            notes=tuple(notes),
            missing=('SGLang\'s error, such as "memory leak detected", and the lines after it',),
        )


def _weight(symptom: Symptom) -> tuple[int, int]:
    """A wrong sum explains a pool that later runs out, and a whole message beats a part of one."""
    if symptom.delta:
        kind = 5
    else:
        kind = {"surplus": 4, "exhaustion": 3, "crash": 2, "unknown": 1}.get(symptom.verdict, 0)
    detail = sum(len(one.terms) for one in symptom.sums) if symptom.sums else len(symptom.notes)
    return kind, detail


def _adds_to(symptom: Symptom, lead: Symptom) -> bool:
    """Whether it is news beside the lead, and not a routine line or a bare copy of the lead."""
    if symptom.verdict in ("balanced", "unknown"):
        return bool(symptom.wording)
    if symptom.sums:
        return not set(symptom.sums) <= set(lead.sums)
    return bool(symptom.notes or symptom.summary != lead.summary)
