"""Each command's page, read without a browser or scripts."""

import html
import re

import pytest
from msgspec.structs import replace

from slotsim.backend.protocol import Info, Target
from slotsim.reports.html import bisect_page, mutation_page, runs_page
from slotsim.scenarios.reader import read_specimen
from slotsim.sim.dispatch import run_on
from slotsim.sim.mutation.records import Cell, Mutant, Report, Row
from slotsim.sim.ran import Ran, Release
from slotsim.sim.timeline.replay import record_runs

HOSTILE = '<i class="x">&'
TESTED = "backend reference, engine built-in, tree core python, device cpu"
LOG = (
    f"station=alloc_cow rid=a mamba_slot=[5] {HOSTILE}\n"
    "on_idle [mamba] total=20, available=3, evictable=16, leaked_mamba_pages={5}\n"
)


def text_of(page):
    assert "<i " not in page
    assert not re.search(r"""(src|href)=(?!"data:)|url\(|@import""", page)
    body = re.sub(r"<(script|style)\b.*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


@pytest.fixture
def page_of(cli, tmp_path):
    def run(*arguments, exit_code):
        (tmp_path / "server.log").write_text(LOG)
        done = cli(*arguments, "--json", "--html", "out/page.html")
        assert (done.returncode, done.json["format"]) == (exit_code, 1), done.stderr
        return done.json, (tmp_path / "out" / "page.html").read_text(encoding="utf-8")

    return run


@pytest.fixture
def leak():
    source, target = read_specimen("refusal-leak"), Target(fault="refusal-leak")
    return Ran(source, target, run_on(target, source.scenario))


@pytest.mark.parametrize("command", ["run", "shrink"])
def test_a_finding_reads_without_scripts(page_of, command):
    document, page = page_of(command, "refusal-leak", exit_code=1)
    finding = document["findings"][0]
    for words in (TESTED, finding["message"], finding["site"], f"run {finding['scenario']}"):
        assert words in text_of(page)
    assert page.count("data-timeline=") == 1


def test_a_campaign_shows_its_findings_and_what_it_never_reached(page_of):
    document, page = page_of("fuzz", "--fault=open-group-dropped", "--runs=200", exit_code=1)
    assert TESTED in text_of(page)
    assert document["findings"][0]["replay"] in text_of(page)
    assert page.count("data-timeline=") == 1
    rows = {row.split()[0]: row for row in map(text_of, re.findall(r"<tr\b.*?</tr>", page))}
    missed = [name for name, row in rows.items() if row.endswith("never reached")]
    assert missed == document["never_reached"] != []
    assert all(rows[name].endswith(f" {runs}") for name, runs in document["reached"].items())


def test_specimens_are_a_table(page_of):
    _, page = page_of("specimens", "blind-reclaim", "--backend=reference", exit_code=0)
    assert TESTED in text_of(page)
    assert "planted red red , double-free" in text_of(page)
    assert "<script" not in page


def test_a_logs_lines_stay_text(page_of):
    _, page = page_of("read", "server.log", exit_code=1)
    assert "mamba 20 3 available + 16 evictable -1 5" in text_of(page)
    assert HOSTILE in text_of(page)


def test_repro_gives_each_candidate_a_timeline(page_of):
    document, page = page_of("repro", "server.log", "--fault=refusal-leak", "--runs=2", exit_code=1)
    assert document["candidates"] == ["refusal-leak"]
    assert "1 candidate" in text_of(page)
    assert TESTED in text_of(page)
    assert page.count("data-timeline=") == 1


def test_the_page_may_not_replace_the_log(cli, tmp_path):
    (tmp_path / "server.log").write_text(LOG)
    assert cli("read", "server.log", "--html", "server.log").returncode == 2
    assert (tmp_path / "server.log").read_text() == LOG


def test_bisect_names_each_release_and_the_fix(leak):
    def release(name, **changes):
        info = Info(backend="sglang", engine=f"SGLang {name}")
        result = replace(leak.result, info=info, **changes)
        return Release(Target(backend="sglang", engine=name), result)

    releases = [Release(Target(engine="1"), None, HOSTILE), release("2"), release("3", findings=())]
    text = text_of(bisect_page("mine.toml", releases))
    assert "backend sglang, engine SGLang 2, tree core python, device cpu" in text
    assert "fixed in 3 (2 fails)" in text
    assert f"1 ! unsupported {HOSTILE} 2 ✕ FAIL leak: mamba slot 5" in text
    assert text.endswith("3 ✓ pass")


def test_the_matrix_has_a_mark_for_each_mutant_and_test(leak):
    mutant = Mutant(
        operator="delete", module="m", function="f", site="m.py:3", change=HOSTILE, diff=HOSTILE
    )
    passed, other = Cell(test=HOSTILE, reached=True), Cell(test="other")
    failed = Cell(test=HOSTILE, kind="leak", message=HOSTILE, finding=leak.result.findings[0])
    rows = (
        Row(number=1, mutant=mutant, outcome="killed", cells=(failed,)),
        Row(number=2, mutant=mutant, outcome="survived", cells=(passed, other), missing_test="t"),
    )
    versions = {"control": (passed, other), "reverted": (failed, other)}
    report = Report(target=Target(), info=leak.result.info, fix=HOSTILE, rows=rows, **versions)
    page = mutation_page(report)
    marks = re.findall(r'<td class="cell[^>]*>(.*?)</td>', page)
    assert marks == [*"●●", *"✕●", "✕", "", *"●○"]
    for words in (TESTED, "✕ FAIL", f"#2 survived: m.py:3 in f {HOSTILE} The missing test: t"):
        assert words in text_of(page)
    assert "✓ pass slotsim" in text_of(mutation_page(replace(report, rows=rows[:1])))


def test_control_characters_are_spelled_out(leak):
    scenario = replace(leak.source.scenario, title="a\u202eb\x00")
    page = runs_page(
        "run", record_runs([replace(leak, source=replace(leak.source, scenario=scenario))])
    )
    assert r"a\u202eb\x00" in text_of(page)
    assert "\u202e" not in page


def test_a_hung_engine_is_reported_and_not_run_again(leak):
    page = runs_page(
        "run", record_runs([replace(leak, result=replace(leak.result, steps=0, digest=""))])
    )
    assert "No timeline: the engine's process hung or died" in text_of(page)
    assert "<script" not in page


def test_failing_runs_get_the_timelines_first(leak, monkeypatch):
    monkeypatch.setattr("slotsim.sim.timeline.replay.MOST_TIMELINES", 1)
    clean = Ran(leak.source, Target(), run_on(Target(), leak.source.scenario))
    page = runs_page("run", record_runs([clean, leak]))
    assert "2 scenarios: 1 pass, 1 fail" in text_of(page)
    assert page.index("leak: mamba") < page.index("data-timeline=") < page.index("a page holds 1")


def test_a_page_is_made_of_its_records_alone(leak):
    (recorded,) = record_runs([leak])
    elsewhere = replace(leak, target=Target(backend="not_on_this_machine:factory"))
    assert "data-timeline=" in runs_page("run", [replace(recorded, run=elsewhere)])
    assert "data-timeline=" not in runs_page("run", [replace(recorded, timeline=None)])
