"""All that is noted about one boot of vLLM while the log is read."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from slotsim.backend.vllm.dialect.errors import is_pool_code
from slotsim.backend.vllm.dialect.load import Load
from slotsim.backend.vllm.dialect.served import CONNECTOR, MODEL_WORDS
from slotsim.backend.vllm.settings import ASYNC
from slotsim.scenarios.logs.arguments import Arguments
from slotsim.scenarios.logs.models import from_name
from slotsim.scenarios.logs.reading import Boot, LoggedTraffic, Symptom
from slotsim.scenarios.logs.sightings import Sightings
from slotsim.scenarios.settings import Config


@dataclass
class BootNotes(Sightings):
    arguments: Arguments | None = None
    """Those that are not at their defaults."""
    resolved: Arguments | None = None
    """The few that the engine's core prints, as it has worked them out."""
    effective: Config = field(default_factory=dict)
    """From the other lines of its start."""
    releases: dict[str, bool] = field(default_factory=dict)
    """Each that is named, and whether vLLM itself printed it."""
    has_states: bool = False
    loads: dict[str, Load] = field(default_factory=lambda: defaultdict(Load))
    counts: Counter[str] = field(default_factory=Counter)
    refused_reset: int = 0
    """How many blocks the last one found held."""
    last_path: str = ""
    """The last frame's file, while its exception has not come."""
    remarks: dict[str, None] = field(default_factory=dict)

    @property
    def served(self) -> bool:
        return bool(self.loads or self.sightings)

    def close(self, command: Arguments | None, variables: dict[str, str]) -> Boot:
        given = self.arguments.filled_from(command) if self.arguments else command or Arguments()
        config = self._config(given)
        lends_blocks = "Offload" not in str(config.get(CONNECTOR, "Offload"))
        for load in self.loads.values():
            if load.line and (symptom := load.symptom(lends_blocks=lends_blocks)):
                self.see(symptom, load.line)
        lead, others = self.verdict(self._silence())
        words = (self.resolved.words if self.resolved else {}) | given.words
        named = next(filter(None, (from_name(words.get(key, "")) for key in MODEL_WORDS)), None)
        model = named.kind if named else None
        unread = {name: why for name, why in given.unread.items() if name not in config}
        release, doubts = self._release()
        return Boot(
            line=self.line,
            sighting=lead,
            others=others,
            config=config,
            other_arguments=tuple(sorted(set(given.other_names))),
            unread_arguments=tuple(unread),
            switched_off=tuple(given.switched_off),
            implied=self._implied(config),
            all_arguments=given.whole,
            only_what_is_set=True,
            worked_out=tuple(key for key in config if key not in given.config),
            words=words,
            variables=variables,
            model="mamba" if self.has_states and "mamba" not in (model or "") else model,
            pools_shown=("kv", "mamba") * self.has_states,
            release=release,
            notes=(*given.notes, *unread.values(), *doubts, *self.remarks),
            traffic=self._traffic(),
        )

    def _config(self, given: Arguments) -> Config:
        resolved = self.resolved.config if self.resolved else {}
        resolved = {k: v for k, v in resolved.items() if not (k.endswith("l_size") and v == 1)}
        return dict(sorted((given.config | resolved | self.effective).items()))

    def _implied(self, config: Config) -> Config:
        """The core keeps a queue of batches for async scheduling, or else for a pipeline."""
        functions = {function for _, function in self.frames}
        if ASYNC in config or config.get("pipeline_parallel_size", 1) != 1:
            return {}
        return {ASYNC: True} if "step_with_batch_queue" in functions else {}

    def _release(self) -> tuple[str | None, tuple[str, ...]]:
        printed = [each for each, is_printed in self.releases.items() if is_printed]
        named = printed or list(self.releases)
        doubt = f"The log names vLLM {' and '.join(named)}, and not which of them failed."
        return " or ".join(named) or None, (doubt,) * (len(named) > 1)

    def _traffic(self) -> LoggedTraffic:
        peaks = self.loads.values()
        return LoggedTraffic(
            most_running=max((each.most_running for each in peaks), default=0),
            most_queued=max((each.most_waiting for each in peaks), default=0),
            aborts=self.counts["aborts"],
            retractions=self.counts["preemptions"],
            flushes=self.counts["resets"],
        )

    def _silence(self) -> Symptom:
        summary = "no pool fault is in this log"
        notes, missing = (
            [],
            'the traceback below "EngineCore encountered a fatal error", to its end',
        )
        if is_pool_code(self.last_path):
            summary = f"a traceback goes through {self.frames[-1][1]}, but is cut short"
            missing = "the rest of the traceback, with its exception"
        elif self.frames:
            notes.append("There is a traceback, but its error is not the pool code's.")
        if self.refused_reset:
            notes.append(
                f"A reset found {self.refused_reset:,} blocks held. That is a leak only if no "
                "request was running."
            )
        if self.counts["preemptions"]:
            notes.append("A preemption is how the engine copes with a full pool, and is no fault.")
        return Symptom(
            verdict="unknown", pool=None, summary=summary, notes=tuple(notes), missing=(missing,)
        )
