"""A search reports one finding for each cause, whatever the symptoms."""

import pytest
from blame.planting import planted

import slotsim
from slotsim.backend.builtin.pages import Pages
from slotsim.backend.protocol import Target
from slotsim.reports.campaigns import campaign_json, show_campaign
from slotsim.reports.console import plain_text
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan, holding
from slotsim.sim.workers.kept import workers_for

KEEPS_DUPLICATES = (Pages.insert, "self.kv.free(", "len(")
KEEPS_OWN_PAGES = (Pages.release, "self.kv.free(", "len(")


def search_with(*faults, out=None, runs=20):
    space = holding({"model": "full", "page_size": 4, "enable_hierarchical_cache": False})
    with planted(*faults):
        return fuzz(workers_for(Target()), Plan(runs=runs, keep_going=True, out=out, space=space))


def test_one_bug_with_three_symptoms_is_one_finding(tmp_path):
    campaign = search_with(KEEPS_OWN_PAGES, out=tmp_path, runs=20)
    (found,) = campaign.new
    stations = {found.finding.station, *(each.finding.station for each in found.symptoms)}
    assert len(stations) >= 3
    assert "the same cause also shows as leak (kv) at" in plain_text(show_campaign(campaign))
    for symptom in campaign_json(campaign)["findings"][0]["symptoms"]:
        assert slotsim.load(symptom["scenario"]).expect.station == symptom["station"]


@pytest.mark.slow
def test_two_bugs_under_one_station_are_two_findings():
    (alone,) = search_with(KEEPS_OWN_PAGES).new
    one, other = search_with(KEEPS_DUPLICATES, KEEPS_OWN_PAGES).new
    assert one.finding.cause == other.finding.cause == alone.finding.cause
    with planted(KEEPS_DUPLICATES):
        verdicts = {slotsim.run(each.scenario).verdict for each in (one, other)}
    assert verdicts == {"pass", "fail"}
