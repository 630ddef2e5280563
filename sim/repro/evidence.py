"""Weigh what a fault did in a run against what the log shows. No fault is known here by name."""

from collections.abc import Iterator

from slotsim.scenarios.logs.reading import Boot
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.repro import topics
from slotsim.sim.repro.records import Clue, Reproduction
from slotsim.sim.repro.symptom import symptom_in
from slotsim.sim.results import Finding, Result

_MENTIONS = {"abort": "aborts", "open": "sessions", "flush": "flushes", "retract": "retractions"}


def weigh(boot: Boot, found: Reproduction) -> tuple[Clue, ...]:
    """The clues for one shrunk scenario, the strongest first."""
    scenario, result = found.scenario, found.result
    finding = symptom_in(boot.symptom, result.findings) or found.finding
    clues = [
        *_from_trail(boot, finding),
        *_from_size(boot, finding, result),
        *_from_traffic(boot, scenario, result),
    ]
    if found.at_log_sizes is None:
        clues.append(Clue(-3, "it did not show at the log's own sizes"))
    if finding.injected:
        clues.append(Clue(-1, "it needed an injected event"))
    return tuple(sorted(clues, key=lambda clue: -abs(clue.weight)))


def doubt(boot: Boot, found: Reproduction) -> tuple[Clue, ...]:
    """On the engine that wrote the log, one wording may still be raised from several places."""
    logged, frames = boot.sighting.functions, found.finding.frames
    # A wrapped line gives only the start of a name.
    if logged and frames and not any(frame.function.startswith(logged[-1]) for frame in frames):
        return (Clue(-3, f"the log's traceback ends in {logged[-1]}, which this one lacks"),)
    return ()


def _from_trail(boot: Boot, finding: Finding) -> Iterator[Clue]:
    last = topics.in_step(finding.station, finding.variant)
    if finding.kind == "crash":
        source, logged = "traceback", topics.in_text(boot.sighting.functions)
        shown = {*last, *topics.in_text(frame.function for frame in finding.frames)}
    else:
        # The releasers that a fork names may be bystanders, so only the holder's lines count.
        held = [entry.text for entry in boot.trail if "releaser=" not in entry.text]
        source, logged = "slot's trail", topics.in_text(held)
        life = (topics.in_step(one.station, one.variant, one.parties) for one in finding.life)
        shown = set(last).union(*life)
    if shared := [topic for topic in logged if topic in shown]:
        yield Clue(3 * len(shared), f"the {source} and the run both have {_listed(shared)}")
    if absent := [topic for topic in logged if topic not in shown]:
        yield Clue(-2 * len(absent), f"the {source} has {_listed(absent)}, and the run has not")
    if logged and (unseen := [topic for topic in last if topic not in logged]):
        yield Clue(-2, f"the run broke at {unseen[0]}, which the {source} lacks")


def _from_size(boot: Boot, finding: Finding, result: Result) -> Iterator[Clue]:
    delta = abs(boot.symptom.delta or 0)
    if not delta or not finding.ids:
        return
    kinds = {one.kind for one in result.findings if one.pool == finding.pool and one.ids}
    if "leak" in kinds and kinds & {"double-owner", "double-free"}:
        yield Clue(-2, "it both loses slots and doubles others, which may cancel in the sum")
    # How many tokens go depends on the lengths, which were scaled.
    if finding.pool not in ("kv", "swa") and delta == len(finding.ids):
        yield Clue(2, f"one occurrence is off by {delta}, as the log is")


def _from_traffic(boot: Boot, scenario: Scenario, result: Result) -> Iterator[Clue]:
    """Silence is weak: a log may be a part, and some events are logged only at debug level."""
    traffic = boot.traffic
    for event in dict.fromkeys(event.do for event in scenario.events if event.do in _MENTIONS):
        if getattr(traffic, _MENTIONS[event]):
            yield Clue(2, f"it needs {_MENTIONS[event]}, which the log has")
        elif traffic.prefill_batches:
            yield Clue(-1, f"it needs {_MENTIONS[event]}, and the log shows none")
    if traffic.prefix_hit_share == 0 and result.reached.get("prefix-hit"):
        yield Clue(-2, "it needs a prefix hit, and the log shows none")


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))
