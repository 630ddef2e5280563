"""With a base, a new finding starts with the hunks whose undoing cures it."""

import subprocess

import pytest
from gate.checkouts import GATE, LEAKS_AT_FIVE, NEVER_SERVES, SLOWER

import slotsim
from slotsim.backend.protocol import Target
from slotsim.reports import github
from slotsim.sim.gate.comparison import ChangedFile
from slotsim.sim.hunks import guilt, search
from slotsim.sim.hunks.diff import Source
from slotsim.sim.hunks.ranking import Ranked
from slotsim.sim.hunks.versions import Bound
from slotsim.sim.novelty.single import Runs
from slotsim.sim.project import Project

HARMLESS = (
    ("del self.running[request.id]", "self.running.pop(request.id)"),
    ("        answer = Output(", "        # Its one token.\n        answer = Output("),
    ("len(self.running) < 2", "2 > len(self.running)"),
    ("= [self.free.pop()]", "= [self.free.pop(-1)]"),
    ('in ("submit", "abort")', 'in {"submit", "abort"}'),
    ("import sys\n", "import os\nimport sys\n"),
)
"""Two are in the function of the leak, and all but the last run."""
RELEASE = "        self.free += slots\n"


def guilty_in(repo, scenario="five.toml"):
    target = Target(backend=f"{repo.path}/engine.py:Engine", isolated=True)
    ruled = Runs(target, Project(), "main").run(slotsim.load(repo.path / scenario))
    finding = ruled.result.findings[0]
    if finding.guilty.outcome == "found":
        assert finding.suspects[0].site == finding.guilty.hunks[0].site
    return finding.guilty


def sites(guilty):
    return [hunk.site for hunk in guilty.hunks]


def test_the_hunk_comes_first_in_every_report_and_can_be_undone_with_git(repo, cli):
    repo.edit(*HARMLESS, LEAKS_AT_FIVE)
    place = repo.place_of("generate != 5")
    lines = cli("run", "five.toml", *GATE, "--html", "page.html").stdout.split("\n")
    assert lines[0].startswith("leak")
    assert lines[1] == "  Undoing this one of the change's 6 hunks cures it:"
    assert "    -        self.free += slots" in lines
    assert (
        '<span class="removed">-        self.free += slots\n<'
        in (repo.path / "page.html").read_text()
    )
    (finding,) = cli("fuzz", *GATE, "--runs", 150, "--json").json["findings"]
    (hunk,) = finding["guilty"]["hunks"]
    assert (hunk["site"], hunk["function"]) == (place, "finish")
    assert finding["suspects"][0]["site"] == place
    subprocess.run(["git", "apply", "-R"], input=hunk["diff"], text=True, cwd=repo.path, check=True)
    assert cli("run", "five.toml", *GATE).returncode == 0


def test_check_shows_it_and_a_stall_has_one_too(repo):
    repo.edit(HARMLESS[0], NEVER_SERVES)
    with pytest.raises(slotsim.CheckFailed) as failed:
        slotsim.check(
            repo.path / "plain.toml", backend=f"{repo.path}/engine.py:Engine", base="main"
        )
    assert f"+        return {NEVER_SERVES[1]}" in str(failed.value)
    assert failed.value.result.findings[0].suspects[0].function == "has_room"


@pytest.mark.slow
def test_a_line_that_was_deleted_at_the_end_of_a_function(repo):
    repo.edit_base(
        (RELEASE, "        self.give_back(slots)\n"),
        (
            "    def census(",
            f"    def give_back(self, slots):\n        assert slots\n{RELEASE}\n    def census(",
        ),
    )
    repo.edit(*HARMLESS, (RELEASE, ""))
    guilty = guilty_in(repo)
    assert [(hunk.site, hunk.function) for hunk in guilty.hunks] == [
        (repo.place_of("assert slots"), "give_back")
    ]


@pytest.mark.slow
def test_a_constant_of_the_module(repo):
    repo.edit_base(("SLOTS = 8", "SLOTS = 8\nKEPT = 0"), ("+= slots", "+= slots[KEPT:]"))
    repo.edit(*HARMLESS, ("KEPT = 0", "KEPT = 1"))
    guilty = guilty_in(repo)
    assert (guilty.outcome, sites(guilty)) == ("found", [repo.place_of("KEPT = 1")])


@pytest.mark.slow
def test_a_hunk_brings_the_import_and_the_deleted_file_that_it_needs(repo):
    repo.write("parts.py", "def usable(slots):\n    return slots\n")
    repo.edit_base(
        (
            "import sys\n",
            f"import sys\n\nsys.path.append({str(repo.path)!r})\nfrom parts import usable\n",
        ),
        (RELEASE, "        self.free += usable(slots)\n"),
    )
    (repo.path / "parts.py").unlink()
    repo.edit(HARMLESS[2], ("from parts import usable\n", ""), ("usable(slots)", "slots[1:]"))
    guilty = guilty_in(repo)
    assert (guilty.outcome, guilty.count) == ("found", 3)
    assert guilty.hunks[0].site == repo.place_of("slots[1:]")
    assert any("--- a/parts.py\n+++ /dev/null" in hunk.diff for hunk in guilty.hunks)


@pytest.mark.slow
def test_a_fault_on_a_line_that_is_also_renamed(repo):
    repo.edit_base(
        (RELEASE, ""),
        (
            "        slots = self.held.pop(request.id)",
            "        self.free += self.held.pop(request.id)",
        ),
    )
    repo.edit(("self.free", "self.spare"), ("pop(request.id)", "pop(request.id)[1:]"), HARMLESS[2])
    guilty = guilty_in(repo)
    assert guilty.outcome == "found" and guilty.count == guilty.total - 1 > 2
    assert guilty.hunks[0].site == repo.place_of("[1:]")


@pytest.mark.slow
def test_two_ends_of_one_edit_are_undone_together(repo):
    old = f"        slots = self.held.pop(request.id)\n{RELEASE}"
    repo.edit_base(
        (old, f"        slots = (\n            self.held.pop(request.id)\n        )\n{RELEASE}")
    )
    repo.edit(
        *HARMLESS[2:], ("slots = (\n", "slots = [\n"), ("id)\n        )\n", "id)\n        ][1:]\n")
    )
    guilty = guilty_in(repo)
    assert sites(guilty) == [repo.place_of("slots = ["), repo.place_of("][1:]")]


@pytest.mark.slow
def test_an_undoing_that_only_breaks_the_engine_is_no_cure(repo):
    """Without the new name, the run dies before it gets to the leak."""
    repo.edit(
        (
            "        del self.running[request.id]\n",
            "        kept = 1\n        del self.running[request.id]\n",
        ),
        ("+= slots", "+= slots[kept:]"),
    )
    guilty = guilty_in(repo)
    assert (sites(guilty), guilty.rivals) == ([repo.place_of("[kept:]")], ())


@pytest.mark.slow
def test_a_hunk_that_only_moves_the_timing_is_not_guilty(repo):
    """Undoing the slower loop cures the one scenario, but not its neighbours."""
    repo.edit_base(
        ("SLOTS = 8", "SLOTS = 8\nLEAKY_TURNS = ()"),
        (RELEASE, "        self.free += slots * (self.turns[request.id] not in LEAKY_TURNS)\n"),
    )
    repo.edit(SLOWER, ("LEAKY_TURNS = ()", "LEAKY_TURNS = (4,)"))
    guilty = guilty_in(repo, "plain.toml")
    assert (sites(guilty), guilty.why) == ([repo.place_of("LEAKY_TURNS = (4")], "")


@pytest.mark.slow
def test_reaching_the_bound_is_its_own_result(repo, monkeypatch):
    monkeypatch.setattr(guilt, "MOST_STARTS", 0)
    repo.edit_base(("SLOTS = 8", "SLOTS = 8\nKEPT = 0"), ("+= slots", "+= slots[KEPT:]"))
    repo.edit(HARMLESS[2], ("KEPT = 0", "KEPT = 1"))
    guilty = guilty_in(repo)
    assert (guilty.outcome, guilty.hunks) == ("bound", ()) and "bound on starts" in guilty.why


@pytest.mark.slow
def test_the_findings_of_a_search_share_their_starts(repo, monkeypatch):
    monkeypatch.setattr(guilt, "MOST_STARTS", 2)
    repo.edit_base(("SLOTS = 8", "SLOTS = 8\nKEPT = 0"), ("+= slots", "+= slots[KEPT:]"))
    repo.edit(("KEPT = 0", "KEPT = 1"))
    runs = Runs(Target(backend=f"{repo.path}/engine.py:Engine", isolated=True), Project(), "main")
    scenario = slotsim.load(repo.path / "five.toml")

    def guilty():
        return runs.run(scenario).result.findings[0].guilty.outcome

    assert [guilty(), guilty(), guilty()] == ["found"] * 3
    runs.oracle.see(scenario, slotsim.run(scenario))  # As a search does with each run.
    assert guilty() == "bound"


def test_a_bound_that_is_met_among_the_rivals_leaves_the_cure_standing():
    source = Source(ChangedFile("a.py", "a.py", "a = 1\n\nb = 1\n", "a = 2\n\nb = 2\n"))
    first, second = (frozenset([piece]) for piece in source.pieces)

    def undo(pieces):
        if pieces == second:
            raise Bound
        return search.Outcome(True)

    found = search.Search(Ranked([first, second], [], [], []), undo, lambda _: True)
    found.run()
    assert (found.cure, found.rivals) == ([first], [])


def test_github_shows_the_hunk_and_the_refusing_test_and_annotates_that_line(repo, cli):
    repo.edit(HARMLESS[0], (NEVER_SERVES[0], "len(self.running) + 9 < len(self.free)"))
    report = cli("fuzz", *GATE, "--runs", 5, "--json").json
    job = github.Job(
        exit_code=1, report=report, artifact="a", run_id="1", paths={"engine.py": "src/engine.py"}
    )
    summary, line = github.summary(job), repo.place_of("+ 9 <").partition(":")[2]
    assert "cures it:\n\n```diff\n--- a/engine.py\n" in summary and "9 < 8 is false" in summary
    error = next(github.annotations(job))
    assert f"file=src/engine.py,line={line}::Undoing this one of" in error


def test_a_common_line_of_a_long_file_keeps_two_hunks_apart():
    before = "".join(f"first_{n} = 1\n\nsecond_{n} = 2\n\n" for n in range(100))
    after = before.replace("first_7 = 1\n\nsecond_7 = 2", "first_7 = 3\n\nsecond_7 = 4")
    source = Source(ChangedFile("a.py", "a.py", before, after))
    one, other = source.pieces
    assert source.undone({one}) == before.replace("second_7 = 2", "second_7 = 4")
    assert source.undone({one, other}) == before


@pytest.mark.slow
def test_in_a_change_too_large_to_halve_the_suspects_functions_are_undone(repo, monkeypatch):
    monkeypatch.setattr(search, "MOST_HALVED", 2)
    heading = "def finish(self, request"
    repo.edit_base((heading, f"{heading}, kept=0"), ("+= slots", "+= slots[kept + SLOTS - 8 :]"))
    repo.edit(*HARMLESS[1:], ("kept=0", "kept=1"))
    assert sites(guilty_in(repo)) == [repo.place_of("kept=1")]
    repo.edit(("kept=1", "kept=0"), ("SLOTS = 8", "SLOTS = 9"))
    guilty = guilty_in(repo)
    assert (guilty.outcome, guilty.hunks) == ("bound", ()) and "too many" in guilty.why
