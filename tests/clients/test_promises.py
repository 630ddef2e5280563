"""What each option promises holds on the built-in engine, and a broken promise is a finding."""

import pytest
from clients.cases import CASES, case, check_result
from msgspec.structs import replace

import slotsim
from slotsim.backend.builtin.scheduler import Scheduler
from slotsim.backend.builtin.timeouts import Timeouts
from slotsim.backend.loading import load
from slotsim.backend.protocol import Target
from slotsim.invariants.checker import Checker
from slotsim.invariants.situations import OF_CLIENTS
from slotsim.invariants.step import Excuse, Output
from slotsim.scenarios import events as ev
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.options import OPTIONS, TIMEOUTS, options_of
from slotsim.sim.runner import execute
from slotsim.sim.timeline.replay import timeline_of
from slotsim.tokens import continuation

ENGINE = load(Target())


@pytest.mark.parametrize("name", OF_CLIENTS)
def test_each_is_served_and_counted(name):
    check_result(name, slotsim.run(CASES[name]))


def ignoring(monkeypatch, change):
    """The engine gets other messages than the clients sent."""
    real = Scheduler.receive
    monkeypatch.setattr(Scheduler, "receive", lambda self, sent: real(self, change(sent)))


def without(**plain):
    return lambda sent: replace(sent, **plain) if isinstance(sent, ev.Submit) else sent


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("prefill-only", without(generate=1), "more than the 0 tokens"),
        ("ignore-eos", without(ignore_eos=False), "in spite of ignore_eos"),
        ("cache-salt", without(cache_salt=None), 'has the salt "Tenant", but took 128 tokens'),
        ("logprob-start", without(logprob_start=None), "needs logprobs from position 0"),
        ("skip-insert", without(skip_insert=False), "only request a had sent, with skip_insert"),
        ("plain-turn", without(session=None), "as output token"),
        ("abort-all", lambda e: ev.Resume() if e.do == "abort_all" else e, "after abort_all"),
    ],
)
def test_an_engine_that_ignores_it_fails(monkeypatch, name, change, words):
    ignoring(monkeypatch, change)
    finding = execute(CASES[name], ENGINE).findings[0]
    assert finding.kind == "content"
    assert words in finding.message


@pytest.mark.parametrize("name", ["timeout-waiting", "timeout-running", "timeout-session"])
def test_a_timeout_that_comes_early_fails(monkeypatch, name):
    early = Excuse("timeout", 50, 49)
    monkeypatch.setattr(Timeouts, "overdue", lambda _, since, limit: limit and early)
    (finding,) = execute(CASES[name], ENGINE).findings
    assert "at most 49 ms had passed, and the timeout is 50" in finding.message


def test_a_hit_may_reach_into_an_answer_of_the_same_salt_only():
    earlier = (42,) * 8 + continuation((42,) * 8, 4)
    prompt = " ".join(map(str, (*earlier, 43)))
    verdicts = {}
    for name, salt, cached in [("y8", "y", 8), ("y9", "y", 9), ("x", "x", 12)]:
        fresh = Checker()
        fresh.expect(ev.Submit("one", "42*8", 4, cache_salt="x"))
        fresh.expect(ev.Submit("short", "42*8 44", 1, cache_salt="y"))
        fresh.expect(ev.Submit(name, prompt, 0, cache_salt=salt))
        verdicts[name] = bool(fresh.check_output(Output(name, end="length", cached_tokens=cached)))
    assert verdicts == {"y8": False, "y9": True, "x": False}


def test_logprobs_past_the_prompt_are_rejected_for_that_cause():
    result = slotsim.run(case('{do="submit", id="a", prompt="42*9", generate=1, logprob_start=10}'))
    assert (result.findings, set(result.rejected)) == ((), {"a"})


def test_events_name_all_the_samples_of_a_request():
    result = slotsim.run(
        case(
            '{do="submit", id="a", prompt="42*9", generate=30, n=2}, {do="refuse", id="a"},'
            '{do="decode", id="a"}, {do="abort", id="a"}, {do="finish", id="a"}'
        )
    )
    assert (result.findings, result.skipped) == ((), ())
    assert (result.reached["refusal"], result.reached["abort-running"]) == (1, 2)


def test_a_step_that_serves_several_samples_counts_once():
    def tokens_by_the_fifth_decode(n):
        events = (
            f'{{do="submit", id="a", prompt="42*9", generate=30, n={n}}},'
            '{do="decode", id="a", times=5}, {do="abort", id="a"}'
        )
        return {len(tokens) for tokens in slotsim.run(case(events)).outputs.values()}

    assert tokens_by_the_fifth_decode(3) == tokens_by_the_fifth_decode(1)


def test_the_timeline_has_each_sample_with_its_options():
    scenario = CASES["parallel-samples"]
    lines = timeline_of(Target(), scenario, slotsim.run(scenario)).requests
    ended = {line.name: line.options for line in lines if line.end}
    assert ended == {"a#1": "n = 3", "a#2": "n = 3", "a#3": "n = 3", "later": ""}


def test_drawn_traffic_reaches_them_all_with_no_finding():
    offer = ENGINE.features
    space = Space(
        geometry=ENGINE.geometry,
        events=offer.events,
        keys=offer.keys,
        options=offer.options,
        held={"waiting_timeout_ms": 50.0},
        favoured=frozenset({"abort_all", *OPTIONS}),
    )
    reached, drawn = set(), set()
    for run in range(80):
        scenario = draw_scenario(seeded(0, run), space)
        result = execute(scenario, ENGINE)
        assert result.findings == (), slotsim.dumps(scenario)
        assert slotsim.loads(slotsim.dumps(scenario)) == scenario
        reached |= result.reached.keys()
        drawn |= {name for event in scenario.events for name in options_of(event)}
        drawn |= {key for key in TIMEOUTS if getattr(scenario.sim, key)}
    assert drawn == {*OPTIONS, *TIMEOUTS}
    assert reached >= OF_CLIENTS.keys()


@pytest.mark.parametrize(("length", "rejected"), [(377, set()), (378, {"a"})])
def test_the_longest_prompt_with_no_answer(length, rejected):
    events = f'{{do="submit", id="a", prompt="42*{length}", generate=0}}'
    result = slotsim.run(case(events, "[config]\nmax_total_tokens = 384"))
    assert (result.findings, set(result.rejected)) == ((), rejected)
