"""All that is noted about one boot while the log is read, and the verdict that it comes to."""

from collections import deque
from dataclasses import dataclass, field

from msgspec.structs import replace

from slotsim.backend.sglang.dialect.implied import model_by_arguments, page_size_by_counts
from slotsim.backend.sglang.dialect.release import ReleaseClues
from slotsim.backend.sglang.dialect.tiers import notes_on
from slotsim.backend.sglang.dialect.traffic import TrafficMeter
from slotsim.backend.sglang.dialect.trail import follow
from slotsim.scenarios.logs.arguments import Arguments
from slotsim.scenarios.logs.reading import Boot, Sighting, Symptom, TrailLine
from slotsim.scenarios.logs.sightings import Sightings
from slotsim.scenarios.settings import Config, Model, pools_of

_MOST_TRAIL_LINES = 50_000
_CHECKS = ("_report_leak", "check_memory", "_check_idle_pools", "_check_busy_pools")


@dataclass
class BootNotes(Sightings):
    arguments: Arguments | None = None
    command: Arguments | None = None
    effective: Config = field(default_factory=dict)
    """What the engine printed once it had worked its sizes out."""
    tree_core: str | None = None
    ready_ranks: set[str] = field(default_factory=set)
    models: set[Model] = field(default_factory=set)
    trail_lines: deque[TrailLine] = field(default_factory=lambda: deque(maxlen=_MOST_TRAIL_LINES))
    meter: TrafficMeter = field(default_factory=TrafficMeter)
    clues: ReleaseClues = field(default_factory=ReleaseClues)

    @property
    def served(self) -> bool:
        return self.meter.busy or bool(self.sightings)

    @property
    def given(self) -> Arguments:
        line, command = self.arguments, self.command
        return line.filled_from(command) if line else command or Arguments()

    def close(self, variables: dict[str, str]) -> Boot:
        model = self._model(list(self.sightings.values()))
        lead, others = self.verdict(self._silence())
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
            others=others,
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

    def _other_engine(self) -> str | None:
        return next(iter(self.clues.engines), None)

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
