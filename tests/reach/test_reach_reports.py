"""What a search says of the code that it has run."""

import functools
import html
import shutil
from pathlib import Path

import pytest

from slotsim.backend.protocol import Target
from slotsim.backend.registry import record_of
from slotsim.reports.html import campaign_page
from slotsim.reports.reach import reach_json, reach_line
from slotsim.sim.reach.sources import Sources
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan
from slotsim.sim.search.trials import DIFFERED
from slotsim.sim.workers.kept import workers_for

HERE = Path(__file__).parent
ENGINES = [
    pytest.param(Target(backend="sglang", engine="1.0.1"), marks=pytest.mark.sglang, id="sglang"),
    pytest.param(Target(backend="vllm", engine="0.35.0"), marks=pytest.mark.vllm, id="vllm"),
]
sources_of = functools.cache(Sources)


def search(target, runs):
    return fuzz(workers_for(target), Plan(runs=runs, keep_going=True, shrink=False, out=None))


def test_a_users_backend_has_it_in_every_form_and_keeps_it_when_resumed(cli, tmp_path):
    shutil.copy(HERE.parent / "gate" / "small_engine.py", tmp_path / "engine.py")
    shutil.copy(HERE / "lending.py", tmp_path)
    (tmp_path / "unused.py").write_text("def never(pool):\n    pool.free()\n")
    command = ("fuzz", "--backend", "lending:Lending", "--runs", 12, "--out", "night")
    first = cli(*command, "--keep-going", "--json", "--html", "page.html").json["code"]
    assert (first["missed"], first["give_backs"]) == (["lending.py:12"], {"reached": 2, "total": 3})
    assert 0 < first["reached"] < first["total"]
    page = (tmp_path / "page.html").read_text()
    assert "<i " not in page and '# <i class="x">&' in html.unescape(page)
    assert "self.release_lock(request)</td><td>not reached" in page
    resumed = " ".join(cli(*command, "--keep-going").stdout.split())
    assert "resumed after 12 runs" in resumed
    assert f"ran 2 of 3 give-backs and {first['reached']} of {first['total']} lines" in resumed


def test_a_crash_on_first_use_is_not_lost_when_the_run_is_made_again(cli, tmp_path):
    shutil.copy(HERE.parent / "gate" / "small_engine.py", tmp_path / "engine.py")
    shutil.copy(HERE / "lending.py", tmp_path)
    done = cli("fuzz", "--backend", "lending:FailsOnFirstUse", "--runs", 1, "--json")
    assert done.returncode == 2 and DIFFERED in done.stderr  # The first run is always checked so.


@pytest.mark.parametrize("target", ENGINES)
def test_each_mark_fits_a_give_back_of_the_newest_release(target):
    sites, rules = sources_of(target).reach_of(set()).give_backs, record_of(target).give_backs
    assert target.backend != "sglang" or len(sites) == 312
    for lack in rules.lacks:
        assert any(lack.covers(each.file, each.function, each.guards) for each in sites), lack


@pytest.mark.vllm
def test_vllms_give_backs_that_no_search_can_reach_are_marked_or_left_out():
    sites = sources_of(Target(backend="vllm", engine="0.35.0")).reach_of(set()).give_backs
    behind = {each.function: each.behind for each in sites}
    assert behind["BlockPool.free_blocks"] == "HiSparse"
    assert behind["KVCacheManager.free"] is None
    assert "EngineCore._finish_pause" not in behind


@pytest.mark.slow
@pytest.mark.parametrize("target", ENGINES)
def test_no_give_back_runs_that_is_marked_as_behind_a_feature(target):
    campaign = search(target, 8)
    campaign.reach = reach = sources_of(target).reach_of(campaign.branches)
    ran = [each for each in reach.give_backs if each.has_run]
    assert len(ran) > len(reach.give_backs) // 5
    assert not [each for each in ran if each.behind]
    code, page = reach_json(reach)["code"], campaign_page(campaign, [])
    behind = sum(map(len, code["behind"].values()))
    assert f"; {behind} of the give-backs need what slotsim lacks" in reach_line(reach)
    assert page.count("<td>behind ") == behind
    assert page.count("<td>not reached") == len(code["missed"]) - behind
