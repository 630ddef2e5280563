"""The corpus that each engine ships, and how a campaign replays it."""

import pytest
from msgspec.structs import replace

from slotsim.backend.protocol import Target
from slotsim.backend.registry import record_named
from slotsim.errors import SlotsimError
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.options import ALL_OPTIONS
from slotsim.scenarios.reader import read_specimen, specimen_names
from slotsim.scenarios.validate import SIM_KEYS
from slotsim.sim.gate.comparison import ChangedLine
from slotsim.sim.novelty.known import published_faults
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.corpus import Corpus
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.opening import open_with
from slotsim.sim.search.plan import Plan, space_for
from slotsim.sim.search.source import Draws
from slotsim.sim.search.starting import read_shipped, start_with
from slotsim.sim.search.trials import never, try_each
from slotsim.sim.workers.kept import workers_for

SGLANG = record_named("sglang")
SHIPPED, SCENARIOS = read_shipped(SGLANG.corpus)
MESSAGES = [event for scenario in SCENARIOS for event in scenario.events]
SPACE = Space(
    geometry=SGLANG.geometry,
    keys=frozenset({*SGLANG.settings, *SIM_KEYS}),
    events=frozenset(event.do for event in MESSAGES),
    options=frozenset(ALL_OPTIONS),
    refusal_exits=tuple({getattr(event, "exit", "") for event in MESSAGES}),
    tree_cores=("python", "rust"),
)
ENGINES = [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("sglang", "vllm")]


def started(plan=None, space=SPACE, changed=(), opening=()):
    corpus = Corpus(opening=list(opening), first_replays=len(opening) // 2)
    start_with(corpus, SGLANG.corpus, plan or Plan(), space, changed)
    return corpus


def replays_of(corpus, runs):
    draws = Draws(Campaign(target=None, seed=0, situations=(), corpus=corpus), Plan(), SPACE)
    return {run: draws.scenario_for(run) for run in range(runs) if draws.is_replay(run)}


def newest(name):
    return Target(backend=name, engine=record_named(name).releases[-1])


def contains(scenario, known):
    """Its model, its settings and its events in order, under any names and among any others."""

    def traffic(each):
        return [(one.do, getattr(one, "prompt", None)) for one in each.events if one.do != "wait"]

    if scenario.sim.model != known.sim.model or not known.config.items() <= scenario.config.items():
        return False
    rest = iter(traffic(scenario))
    return all(event in rest for event in traffic(known))


@pytest.mark.parametrize("name", ["sglang", "vllm"])
def test_it_is_for_the_newest_release_and_has_no_known_bugs_scenario(name):
    shipped, scenarios = read_shipped(record_named(name).corpus)
    known = [read_specimen(each).scenario for each in specimen_names()]
    known += [fault.witness for fault in published_faults(newest(name))]
    assert shipped.release == newest(name).engine and len(scenarios) > 20
    for bug in known:
        assert not any(contains(each, bug) for each in scenarios), bug.title
        renamed = [replace(one, id="x") if hasattr(one, "id") else one for one in bug.events]
        padded = tuple(one for event in renamed for one in (MESSAGES[0], event))
        assert contains(replace(bug, events=padded), bug)


@pytest.mark.slow
@pytest.mark.parametrize("name", ENGINES)
def test_its_scenarios_run_clean_and_leave_the_same_marks_later_in_a_worker(name):
    """The first few, and one in 24 of the rest. `benchmarks/corpus/build.py --check` runs all."""
    _, scenarios = read_shipped(record_named(name).corpus)
    scenarios = scenarios[:12] + scenarios[12::24] + scenarios[:3]
    trials = list(try_each(workers_for(newest(name)), scenarios, explains=never, notes="marks"))
    assert all(trials[at].marks == trials[at - 3].marks != {} for at in range(3))
    for index, trial in enumerate(trials):
        assert trial.result, (index, trial.refusal or trial.trouble)
        assert (index, trial.result.findings, trial.result.risks) == (index, (), ())


@pytest.mark.slow
@pytest.mark.parametrize("name", ENGINES)
def test_all_of_it_suits_the_newest_release(name):
    corpus, space = Corpus(), space_for(workers_for(newest(name)), Space())
    start_with(corpus, record_named(name).corpus, Plan(), space, ())
    shipped = read_shipped(record_named(name).corpus)[1]
    assert [each.events for each in corpus.starting] == [each.events for each in shipped]


@pytest.mark.sglang
def test_a_search_replays_it_unless_told_not_to_and_resumes_within_it(tmp_path):
    def search(runs, **changes):
        plan = Plan(runs=runs, keep_going=True, shrink=False, out=None)
        return fuzz(workers_for(newest("sglang")), replace(plan, **changes))

    folder = {"out": tmp_path, "resume": True}
    whole, _, resumed = search(3), search(2, **folder), search(3, **folder)
    assert (whole.corpus_runs, whole.replayed_runs) == (2, 0)
    assert (resumed.resumed_runs, resumed.corpus_runs, resumed.digest) == (2, 2, whole.digest)
    assert search(2, with_corpus=False).corpus_runs == 0


def test_it_is_replayed_once_and_in_order_between_draws_and_what_a_folder_has_kept():
    opening = [SCENARIOS[1], *(replace(SCENARIOS[0], title=str(each)) for each in range(9))]
    runs = 4 * len(SCENARIOS)
    assert list(replays_of(started(), runs).values()) == SCENARIOS
    places = list(replays_of(started(), runs))
    assert places[:6] == [1, 2, 3, 5, 6, 7] and places[-1] - places[-2] == 4
    replayed = replays_of(started(opening=opening), runs).values()
    assert [each for each in replayed if each not in opening] == [SCENARIOS[0], *SCENARIOS[2:]]
    assert len(replayed) == len(SCENARIOS) + 9


def test_shards_share_it_out():
    parts = [started(Plan(shard=(part, 3))).starting for part in (1, 2, 3)]
    assert sorted(SCENARIOS.index(each) for part in parts for each in part) == list(
        range(len(SCENARIOS))
    )


def test_with_a_base_what_covers_the_changed_function_comes_first_and_the_rest_later():
    file = "sglang/srt/disaggregation/decode.py"
    function, cover = max(SHIPPED.functions[file].items(), key=lambda each: min(each[1]))
    corpus = started(changed=[ChangedLine(file, 1, (file, 1), function)])
    replays = replays_of(corpus, 5 * len(SCENARIOS))
    order = [SCENARIOS.index(each) for each in replays.values()]
    assert order[: len(cover)] == sorted(cover) and min(cover) > 10
    assert sorted(order) == list(range(len(SCENARIOS))) and max(replays) > 3 * len(SCENARIOS)
    unknown = started(changed=[ChangedLine(file, 1, (file, 1), "a_new_function")])
    assert unknown.starting[0].sim.disaggregated and not SCENARIOS[0].sim.disaggregated
    far = started(changed=[ChangedLine("new.py", 1, ("new.py", 1), "a_new_function")])
    assert list(replays_of(far, 12)) == [3, 7, 11]


@pytest.mark.parametrize(
    ("held", "has_it"),
    [
        ({"page_size": 4}, lambda each: each.config.get("page_size") == 4),
        ({"disaggregated": True}, lambda each: each.sim.disaggregated),
        (
            {"enable_mixed_chunk": False},
            lambda each: not any("mixed" in key for key in each.config),
        ),
        ({"races": False}, lambda each: True),
    ],
)
def test_under_a_held_setting_only_those_that_have_it_are_replayed(held, has_it):
    starting = started(space=replace(SPACE, held=held)).starting
    assert [each.events for each in starting] == [each.events for each in SCENARIOS if has_it(each)]
    assert starting and all(each.sim.races == held.get("races", True) for each in starting)


def test_what_an_older_release_lacks_is_left_out():
    lacking = {"disaggregated", "enable_unified_memory"}
    starting = started(space=replace(SPACE, keys=SPACE.keys - lacking)).starting
    assert len(starting) == sum(not each.sim.disaggregated for each in SCENARIOS)
    assert any("enable_unified_memory" in each.config for each in SCENARIOS)
    assert not any("enable_unified_memory" in each.config for each in starting)


def test_a_scenario_about_a_feature_that_the_imitated_server_lacks_is_not_replayed():
    starting = started(space=replace(SPACE, keys=SPACE.keys - {"skip_decode_lock"})).starting
    assert SCENARIOS != starting == [each for each in SCENARIOS if not each.sim.skip_decode_lock]


def test_nor_is_one_that_an_earlier_campaign_has_kept():
    plain = read_specimen("refusal-leak").scenario
    kept = [replace(plain, sim=replace(plain.sim, skip_decode_lock=True)), plain]
    workers = workers_for(Target())
    for absent, count in (((), 2), (("skip_decode_lock",), 1)):
        open_with(corpus := Corpus(), kept, workers, space_for(workers, Space(absent={*absent})))
        assert [each.sim for each in corpus.opening] == [each.sim for each in kept[-count:]]


def test_a_damaged_file_is_an_error_that_names_the_way_round(tmp_path):
    (tmp_path / "corpus.json").write_text(SGLANG.corpus.read_text()[:100])
    with pytest.raises(SlotsimError, match=r"corpus\.json is damaged .* --no-corpus"):
        read_shipped(tmp_path / "corpus.json")
