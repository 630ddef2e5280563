"""Decide what to play: which model, which probes, which control, and how often.

slotsim tries each variant first, which costs far less than a server does.
"""

import contextlib
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from slotsim.backend.live.client.wire import Data
from slotsim.backend.live.serving import ROUND_S, Launch, Serving
from slotsim.backend.protocol import Target
from slotsim.errors import ScenarioError, SlotsimError
from slotsim.scenarios.events import Injection, Submit
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import plainer_models
from slotsim.scenarios.sides import needs_two_servers
from slotsim.sim.confirm import probes
from slotsim.sim.confirm.controls import controls_of
from slotsim.sim.confirm.plans import plan_of, primes_drafts
from slotsim.sim.confirm.rehearsal import Rehearsal, rehearse
from slotsim.sim.results import Finding
from slotsim.sim.workers.protocol import Lost

_SEEN_AS_IT_IS = ("crash", "stall")
_SYMPTOMS = {
    "crash": ["dead-server"],
    "stall": ["unanswered"],
    "content": ["wrong-tokens"],
    "race": ["wrong-tokens"],
    "hoard": ["dead-server", "unanswered"],
}
"""What each kind of finding can cause. A broken pool can cause any."""
_ANY_SYMPTOM = ["dead-server", "unanswered", "wrong-tokens"]
_LONGEST_PLAY_S = 60


class Case(Struct, frozen=True):
    scenario: Scenario
    """With the model kind that is used."""
    launch: Launch
    symptoms: list[str]
    attempts: tuple[Data, ...]
    """Each has a `plan`, its `control`, its `timings` and its `changes` in words."""

    def data(self, only: int | None = None) -> Data:
        """All that the client needs."""
        return {
            "url": self.launch.url,
            "settings": self.launch.settings,
            "is_lossy": self.launch.is_lossy,
            "symptoms": self.symptoms,
            "attempts": list(self.attempts if only is None else self.attempts[only : only + 1]),
        }


def check_sendable(scenario: Scenario, serving: Serving) -> None:
    if not any(isinstance(event, Submit) for event in scenario.events):
        raise ScenarioError("it sends no request, so a client would see nothing.", ("events",))
    if scenario.expect and scenario.expect.kind == "sync":
        raise ScenarioError("a sync only costs time, so no client sees one.", ("expect", "kind"))
    for index, event in enumerate(scenario.events):
        if isinstance(event, Injection):
            reason = f"{event.do} is an injected event, which no client or operator can send"
        elif needs_two_servers(event):
            reason = "a client behind a router cannot make a message reach only one side"
        else:
            reason = serving.unsendable(event) or ""
        if reason:
            advice = "If it fails without this event too, `slotsim shrink` removes it."
            raise ScenarioError(f"cannot confirm this: {reason}. {advice}", ("events", index))


def case_of(target: Target, serving: Serving, scenario: Scenario) -> Case:
    first = rehearse(target, scenario)
    if isinstance(first, Lost):
        raise SlotsimError(f"the engine's process {first.reason}, so there is no timing to aim at.")
    first = _on_a_model_that_boots(target, serving, first)
    launch, own = serving.launch(first.scenario), scenario.sim.model
    changes = ["the tokens of the prompts are varied, and shared prefixes are kept"]
    if (model := first.scenario.sim.model) != own:
        changes.append(
            f"the model kind is {model} in place of {own}: it has the same fault, and runs on a CPU"
        )
    if primes_drafts(first, launch):
        changes.append("each prompt is sent once beforehand, so that the drafts are right")
    attempts = tuple(_attempts(target, first, launch, changes))
    if not attempts:
        raise SlotsimError(
            "there can be no control: under these settings slotsim finds a fault even in the "
            "plainest traffic."
        )
    return Case(first.scenario, launch, _SYMPTOMS.get(_kind_of(first), _ANY_SYMPTOM), attempts)


def _on_a_model_that_boots(target: Target, serving: Serving, first: Rehearsal) -> Rehearsal:
    """The scenario's own, unless a CPU cannot run that and the fault shows with another too."""
    booter, own = serving.booter, first.scenario
    if booter is None or booter.obstacle(own) is None:
        return first
    for model in dict.fromkeys((*plainer_models(own.sim.model), "full")):
        other = replace(own, sim=replace(own.sim, model=model))
        if booter.obstacle(other) is None and (same := _showing(target, other, first.finding)):
            return same
    return first


def _attempts(
    target: Target, first: Rehearsal, launch: Launch, changes: list[str]
) -> Iterator[Data]:
    has_attempt = False
    for probe in _probes_for(first, launch):
        if probe is probes.NO_PROBE and has_attempt:
            return  # A plan with a probe has all of this one in it.
        variant = _showing(target, probe.added_to(first.scenario), first.finding)
        if variant and (control := _control(target, first, probe, launch)):
            plan = plan_of(
                variant, launch, "the scenario and a probe" if probe.words else "the scenario"
            )
            has_attempt = True
            yield {
                "changes": [*changes, *filter(None, [probe.words])],
                "plan": plan,
                "control": control,
                "timings": _timings(plan),
            }


def _kind_of(first: Rehearsal) -> str:
    """On an engine where slotsim finds nothing, it is the one that the scenario expects."""
    if first.finding:
        return first.finding.kind
    expected = first.scenario.expect.kind if first.scenario.expect else None
    return (expected if isinstance(expected, str) else next(iter(expected or ()), None)) or ""


def _probes_for(first: Rehearsal, launch: Launch) -> list[probes.Probe]:
    kind = _kind_of(first)
    if kind in _SEEN_AS_IT_IS:
        return [probes.NO_PROBE]
    reuse = [] if kind in ("content", "") else [probes.reuse(first, launch.page_tokens)]
    return [probes.HITS, *reuse, probes.NO_PROBE]


def _control(target: Target, first: Rehearsal, probe: probes.Probe, launch: Launch) -> Data | None:
    for words, control in controls_of(first.scenario, has_finding=first.finding is not None):
        clean = _showing(target, probe.added_to(control), None)
        if clean and any(clean.token_counts.values()):
            return plan_of(clean, launch, words)
    return None


def _showing(target: Target, scenario: Scenario, finding: Finding | None) -> Rehearsal | None:
    """Its rehearsal, if that shows this finding, or is clean where there is none."""
    with contextlib.suppress(ScenarioError):
        rehearsal = rehearse(target, scenario)
        if not isinstance(rehearsal, Lost) and _look(rehearsal.finding) == _look(finding):
            return rehearsal
    return None


def _look(finding: Finding | None) -> tuple[str | None, ...]:
    return (*finding.cause, *finding.requests[:1]) if finding else ()


def _timings(plan: Data) -> list[Data]:
    """A miss may come from a slow machine, from dull tokens, or from a round more or less."""
    round_count = sum(step.get("count", 0) for step in plan["steps"])
    tries = [(1, 0), (4, 0), (1, -1), (1, 1)] if round_count else [(1, 0), (4, 0)]
    longest_s = round(_LONGEST_PLAY_S / max(round_count, 1), 3)
    return [
        {"round_s": min(ROUND_S * stretch, longest_s), "shift": shift, "seed": seed}
        for seed, (stretch, shift) in enumerate(tries)
    ]
