"""Where a search spends its runs: at the changed lines, and away from old faults."""

import pytest
from gate.checkouts import BACKEND, CURE, GATE

from slotsim.backend.builtin.record import REFERENCE
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.generate.themes import leaning, themes_in
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.corpus import Corpus
from slotsim.sim.search.opening import FIRST_REPLAYS
from slotsim.sim.search.plan import Plan
from slotsim.sim.search.source import Draws

SPACE = Space(geometry=REFERENCE.geometry)


@pytest.mark.slow
def test_a_search_draws_less_of_what_ends_at_an_old_fault(repo, cli):
    """A run is never redrawn for good, since a new bug may be beside the old one."""
    remember = ("self.signals =", "self.model = scenario.sim.model\n        self.signals =")
    repo.edit(CURE, remember, ("self.free += slots", "self.free += slots * (self.model != 'swa')"))
    repo.write("pyproject.toml", '[tool.slotsim]\nknown = [{ kind = "leak" }]')
    search = ("fuzz", *BACKEND, "--json", "--out", "night", "--runs")
    early, middle, late = (cli(*search, runs).json["known"][0]["hits"] for runs in (96, 300, 600))
    assert 0 < (late - middle) / 300 < early / 96 / 2


@pytest.mark.slow
def test_a_search_closes_in_on_a_changed_comparison(repo, cli):
    """Only one length of prompt leaks, and it is at no boundary that the generator knows."""
    repo.edit_base(CURE)
    guard = "if len(request.tokens) == 107:\n            slots = []\n        self.free += slots"
    repo.edit(("self.free += slots", guard))
    assert cli("fuzz", *BACKEND, "--runs", 500).returncode == 0
    assert cli("fuzz", *GATE, "--runs", 500).returncode == 1


@pytest.mark.parametrize(
    ("code", "setting"),
    [
        ("if req.session is not None: keep(req)", "enable_streaming_session"),
        ("num_draft_tokens += 1", "speculative_num_draft_tokens"),
    ],
)
def test_the_features_that_changed_code_speaks_of_are_drawn_more_often(code, setting):
    def times_drawn(themes):
        dice = [seeded(0, run) for run in range(100)]
        scenarios = [draw_scenario(each, leaning(each, SPACE, themes)) for each in dice]
        return sum(bool(scenario.config.get(setting)) for scenario in scenarios)

    assert times_drawn(dict.fromkeys(themes_in(code, SPACE.geometry), 65)) > 2 * times_drawn({})


def test_a_long_list_of_kept_scenarios_leaves_room_to_search_and_is_replayed_whole():
    opening = [draw_scenario(seeded(9, run), SPACE) for run in range(FIRST_REPLAYS + 20)]
    corpus = Corpus(opening=opening, first_replays=FIRST_REPLAYS)
    campaign = Campaign(target=None, seed=0, situations=(), corpus=corpus)

    def replayed(plan):
        draws = Draws(campaign, plan, SPACE)
        runs = [run for run in range(FIRST_REPLAYS + 60) if draws.is_replay(run)]
        assert runs[FIRST_REPLAYS:] == list(range(FIRST_REPLAYS, FIRST_REPLAYS + 40, 2))
        return [opening.index(draws.scenario_for(run)) for run in runs]

    orders = [replayed(plan) for plan in (Plan(), Plan(seed=1), Plan(shard=(2, 2)))]
    assert all(sorted(order) == list(range(len(opening))) for order in orders)
    assert len({tuple(order) for order in orders}) == 3


@pytest.mark.slow
def test_a_changed_line_that_runs_once_in_a_process_does_not_steer(repo, cli):
    """Else it would count once in each worker, and the search would depend on their number."""
    cached = "import functools\n\n@functools.cache\ndef size():\n    return 8\n\nSLOTS = 8"
    repo.edit_base(CURE, ("SLOTS = 8", cached), ("range(1, SLOTS + 1)", "range(1, size() + 1)"))
    repo.edit(("return 8", "return 4 + 4"))
    search = ("fuzz", *GATE, "--runs", 150, "--json", "--workers")
    assert cli(*search, 1).json["digest"] == cli(*search, 2).json["digest"]
