"""Details, labels and messages are only shown, so other words change nothing else."""

import itertools

import pytest
from logs.log_samples import GATED, read
from msgspec.structs import replace

from slotsim.backend import loading
from slotsim.backend.builtin.adapter import BuiltIn
from slotsim.backend.protocol import Target
from slotsim.invariants.step import Crash, Raised, Step
from slotsim.scenarios.reader import read_specimen
from slotsim.sim.blame import examine
from slotsim.sim.judge import Judge
from slotsim.sim.novelty.likeness import is_alike
from slotsim.sim.repro.reproduce import reproduce
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan
from slotsim.sim.workers.inline import InlineWorkers

STARVED = "lazy-donation-starved"
STARVED_LOG = (
    "server_args={'max_running_requests': 1, 'max_mamba_cache_size': 4, "
    "'mamba_radix_cache_strategy': 'extra_buffer_lazy', 'mamba_track_interval': 128}\n"
    "AssertionError: Can not alloc mamba cache\n"
)


def reword(monkeypatch):
    """Give every step, label and finding words that are its own, and that mislead."""
    words = (f"{number}: abort, flush or evict a session" for number in itertools.count())
    real_step, real_report = BuiltIn.step, Judge.report

    def step(self, now_ms):
        signal = real_step(self, now_ms)
        if not isinstance(signal, Step):
            return signal
        crash = signal.crash and replace(signal.crash, message=next(words))
        return replace(signal, detail=f"flush {self.journal.step_count}", crash=crash)

    def report(self, violations, server):
        real_report(self, [replace(each, message=next(words)) for each in violations], server)

    monkeypatch.setattr(BuiltIn, "step", step)
    monkeypatch.setattr(Judge, "report", report)
    for module in ("judge", "blame.life"):
        monkeypatch.setattr(f"slotsim.sim.{module}.label_of", lambda _: next(words))


def searched():
    campaign = fuzz(InlineWorkers(Target(), loading.load(Target())), Plan(runs=120, out=None))
    assert 0 < len(campaign.corpus.scenarios) < campaign.runs
    return campaign.digest, campaign.reached, campaign.corpus.scenarios


def weighed(log, fault):
    plan = Plan(runs=4, out=None)
    (found,) = reproduce(read(log), Target(fault=fault), plan, settings={}).reproductions
    return found.scenario, found.clues


def crash():
    engine = loading.load(Target(fault=STARVED))
    return examine(engine, read_specimen(STARVED).scenario).findings[0]


def test_a_search_draws_and_reaches_the_same(monkeypatch):
    before = searched()
    reword(monkeypatch)
    assert searched() == before


@pytest.mark.parametrize(("log", "fault"), [(GATED, "refusal-leak"), (STARVED_LOG, STARVED)])
def test_repro_weighs_the_same(monkeypatch, log, fault):
    before = weighed(log, fault)
    reword(monkeypatch)
    assert weighed(log, fault) == before


def test_crashes_are_alike_by_their_exception(monkeypatch):
    before = crash()
    reword(monkeypatch)
    after = crash()
    assert after.message != before.message and is_alike(after, before)
    assert not is_alike(replace(before, raised=Raised("KeyError", "7")), before)


def test_a_crash_with_only_a_message_still_has_its_exception():
    assert Crash("KeyError: 'a: b'", ()).exception == Raised("KeyError", "'a: b'")
