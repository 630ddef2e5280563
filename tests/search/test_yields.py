"""A search spends its runs on the code, the states and the features that still yield."""

import sys
from collections import Counter
from types import ModuleType, SimpleNamespace

import pytest
from msgspec.structs import replace

from slotsim.backend.code import Code
from slotsim.backend.coverage.watch import the_watch
from slotsim.backend.sglang.record import RECORD
from slotsim.invariants.holds import Census, Hold, Lock, Pool
from slotsim.invariants.step import Step
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.features import features_of
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import CLIENT_EVENTS, Space
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.validate import SIM_KEYS
from slotsim.sim.gate.comparison import ChangedLine, Comparison, Side
from slotsim.sim.results import Moment, Result
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.corpus import Corpus
from slotsim.sim.search.feedback import Coverage
from slotsim.sim.search.marks import Path
from slotsim.sim.search.plan import Plan
from slotsim.sim.search.source import Draws
from slotsim.sim.search.trials import Trial
from slotsim.sim.search.yields import Yields

SPACE = Space(
    geometry=RECORD.geometry,
    keys=frozenset({*RECORD.settings, *SIM_KEYS}),
    events=CLIENT_EVENTS | {"fail", "evict", "retract"},
)
PAIR, MIXED = "disaggregated=True", "enable_mixed_chunk=True"
CLEAN = Result(findings=(), steps=50, seconds=0.0, digest="", info=SimpleNamespace(config={}))


def drawn(space, count=60):
    return Counter(
        feature
        for run in range(count)
        for feature in features_of(draw_scenario(seeded(0, run), space))
    )


@pytest.mark.parametrize("feature", [PAIR, "max_queued_requests", "model=full"])
def test_a_favoured_feature_is_in_most_draws(feature):
    favouring = replace(SPACE, favoured=frozenset({feature}))
    assert drawn(favouring, 30)[feature] > 20 > 10 > drawn(SPACE, 30)[feature]


def test_a_feature_is_drawn_alone_and_never_against_a_held_setting():
    alone = replace(SPACE, favoured=frozenset({MIXED}), is_spare=True)
    others = {PAIR, "enable_hierarchical_cache=True", "speculative_num_draft_tokens", "dcp_size"}
    assert drawn(alone)[MIXED] > 45 and not others & drawn(alone).keys()
    assert others <= drawn(replace(alone, is_spare=False)).keys()
    assert MIXED not in drawn(replace(alone, held={"enable_mixed_chunk": False}))


def marks_after(pool):
    """Branch 32 runs in a step that finds the pool so."""
    path, roomy = Path(with_aims=False), Pool("kv", 4, free=[1, 2, 3, 4])
    path.see(Moment(1, 0.0, Step("idle"), Census([pool])))
    path.see(Moment(2, 1.0, Step("idle"), Census([roomy]), branches=frozenset({32})))
    return path.marks(Scenario(events=()), CLEAN).keys()


def test_an_old_branch_is_new_with_an_empty_pool_or_a_transfer_in_flight():
    held = Pool("kv", 4, free=[2, 3, 4], holds=[Hold("request", "a", [1])])
    usual, empty = marks_after(held), marks_after(replace(held, free=[]))
    copying = marks_after(replace(held, holds=[Hold("transfer", "a", [1], "read")]))
    assert 32 in usual and usual == marks_after(replace(held, free=[3, 4]))
    assert usual < empty and usual < copying and empty != copying


def test_a_give_back_is_new_once_its_step_has_freed_or_unlocked_something():
    locked = Pool("kv", 4, free=[1, 2], locks=[Lock("n1", 1, ("request a",))])

    def marks_of(branch, **after):
        path, census = Path(with_aims=False), Census([replace(locked, **after)])
        path.see(Moment(1, 0.0, Step("idle"), Census([locked])))
        path.see(Moment(2, 1.0, Step("idle"), census, branches=frozenset({branch})))
        return path.marks(Scenario(events=()), CLEAN).keys()

    idle, frees, unlocks = marks_of(33), marks_of(33, free=[1, 2, 3]), marks_of(33, locks=[])
    assert idle < frees and idle < unlocks and frees != unlocks
    assert marks_of(33, free=[1]) == idle and marks_of(34, free=[1, 2, 3]) == marks_of(34)


def learned(*runs):
    """From each run's marks, features and cost."""
    yields, kept = Yields(), []
    for marks, features, cost in runs:
        yields.see(dict.fromkeys(marks, 1), features, cost)
        kept.append(yields.offer(sum(kept), dict.fromkeys(marks, 1), cost))
    return yields, kept


def test_a_run_is_kept_for_a_new_mark_or_for_a_much_cheaper_way_to_one():
    costs = [([1], [], 100), ([1], [], 90), ([1, 2], [], 500), ([2], [], 100)]
    yields, kept = learned(*costs)
    assert kept == [True, False, True, True]
    assert [index for index, _ in yields.leads(1).scenarios] == [2, 0]


def test_features_weigh_by_the_rare_marks_that_need_them_for_their_cost():
    cheap, dear = [([1], ["cheap", "a"], 100), ([1], ["cheap", "b"], 100)], [([2], ["dear"], 400)]
    yields, _ = learned(*cheap, *dear * 2, *[([3], ["worn"], 100)] * 20)
    weights = dict(yields.leads(1).features)
    assert weights.keys() == {("cheap",), ("dear",), ("worn",)}
    assert weights["cheap",] == pytest.approx(4 * weights["dear",])
    assert weights["cheap",] == pytest.approx(10 * weights["worn",])


def test_a_lead_fades_if_its_runs_never_reach_its_marks_again():
    yields, _ = learned(([1], [], 100), *[([2], [], 100)] * 20)
    first, *_, last = (dict(yields.leads(8).scenarios) for _ in range(30))
    assert first[0] == pytest.approx(20 * first[1]) and last[0] < 2 * last[1]


def share_of_pairs(reach, comparison=None):
    """In the later draws of a search, on an engine where `reach` says what each run reaches."""
    campaign = Campaign(target=None, seed=0, situations=(), corpus=Corpus(), comparison=comparison)
    source, feedback = Draws(campaign, Plan(), SPACE), Coverage(campaign, SPACE.geometry)
    pairs = 0
    for run in range(240):
        scenario = source.scenario_for(run)
        feedback.learn(run, scenario, reach(run, scenario.sim.disaggregated), ())
        pairs += run >= 120 and scenario.sim.disaggregated
    return pairs / 120


def test_a_search_draws_two_servers_for_as_long_as_they_reach_new_branches():
    def new_with(wanted):
        return lambda run, is_pair: Trial(CLEAN, {2 * run: 1000} if is_pair == wanted else {})

    assert share_of_pairs(new_with(True)) > 0.4 > 0.2 > share_of_pairs(new_with(False))


def test_a_search_draws_two_servers_for_the_changed_lines_that_only_they_reach():
    lines = tuple(ChangedLine("a.py", line, ("a.py", line)) for line in range(50))
    comparison = Comparison(base=Side("old"), change=Side("new"), lines=lines, is_broad=True)

    def reach(run, is_pair):
        ran = frozenset({lines[run % 50].statement} if is_pair else ())
        return Trial(CLEAN, {} if is_pair else {2 * run: 16}, ran=ran)

    assert share_of_pairs(reach, comparison) > 0.4 > 0.2 > share_of_pairs(reach)


@pytest.mark.parametrize("first_use", ["LAZY = object()", "TABLE['key'] = 1"])
def test_a_run_that_fills_a_global_is_told_from_a_later_one(tmp_path, monkeypatch, first_use):
    """It is then made again. Else what a run reaches would depend on which worker it got."""
    module = ModuleType("lazy_engine")
    vars(module).update(__file__=str(tmp_path / "lazy.py"), LAZY=None, TABLE={})
    (tmp_path / "lazy.py").touch()
    monkeypatch.setitem(sys.modules, "lazy_engine", module)
    with (watch := the_watch()).on(Code(tmp_path.resolve(), "", "lazy.py", ("",))):
        before = watch.history()
        first, second = [(exec(first_use, vars(module)), watch.history())[1] for _ in range(2)]
    assert before != first == second
