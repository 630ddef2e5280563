"""The one search, with a source, feedback, an oracle and a clock of the test's own."""

import types
from pathlib import Path

import pytest

import slotsim
from slotsim.backend import loading
from slotsim.backend.protocol import Target
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.search.budget import Budget
from slotsim.sim.search.campaign import new_campaign
from slotsim.sim.search.consumers import consume, saving
from slotsim.sim.search.events import Found, Judging, RunEnded
from slotsim.sim.search.loop import search
from slotsim.sim.search.plan import Plan
from slotsim.sim.workers.inline import InlineWorkers

TARGET = Target(fault="refusal-leak")
CLEAN = slotsim.loads('events = [{ do = "submit", id = "a", prompt = "7", generate = 1 }]')
LEAKS = slotsim.load("refusal-leak")


class Script:
    """A source, and feedback that notes each run."""

    def __init__(self, *scenarios):
        self.scenarios, self.learned = scenarios, []

    def scenario_for(self, run):
        return self.scenarios[run % len(self.scenarios)]

    def is_replay(self, run):
        return False

    def learn(self, run, scenario, trial, found):
        self.learned.append((run, len(found)))


def start(script, plan, oracle=None):
    workers = InlineWorkers(TARGET, loading.load(TARGET))
    campaign, budget = new_campaign(workers, 0), Budget(plan)
    events = search(script, script, oracle or Oracle(), budget, workers=workers, campaign=campaign)
    return campaign, events


def test_a_cause_is_found_once_and_feedback_hears_of_every_run():
    script = Script(CLEAN, LEAKS)
    campaign, events = start(script, Plan(runs=4, keep_going=True))
    kinds = [RunEnded, Judging, Found, RunEnded, RunEnded, Judging, RunEnded]
    assert [type(event) for event in events] == kinds
    assert script.learned == [(0, 0), (1, 1), (2, 0), (3, 1)]
    assert campaign.new[0].hits == 2


@pytest.mark.parametrize(("judging_s", "runs"), [(0, 10), (1, 10), (4, 4)])
def test_judging_goes_uncounted_for_as_long_again_as_the_budget(monkeypatch, judging_s, runs):
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("slotsim.sim.search.budget.time", clock)
    campaign, events = start(Script(LEAKS), Plan(time_s=10, keep_going=True))
    for event in events:
        clock.now += {Judging: judging_s, RunEnded: 1}.get(type(event), 0)
    assert campaign.runs == runs + 1


def test_ctrl_c_before_a_discovery_s_event_still_saves_it(tmp_path):
    def interrupted(events):
        for event in events:
            if isinstance(event, Found):
                raise KeyboardInterrupt
            yield event

    campaign, events = start(Script(LEAKS), Plan(runs=4))
    consume(saving(interrupted(events), campaign, TARGET, tmp_path), campaign)
    assert campaign.interrupted and Path(campaign.new[0].path).is_file()
