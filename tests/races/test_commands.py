"""A race through the commands: its reports, shrinking, a base and a known entry."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from gate.checkouts import BACKEND, GATE, Checkout

import slotsim
from slotsim.reports import github

ENGINE = Path(__file__).with_name("small_engine.py").read_text()
FORWARD_OVERTAKES = ("self.forwards.wait_stream(self.copies)", "pass")
COPY_OVERTAKES = ("self.copies.wait_event(forward)", "pass")
_SUBMITS = (f'{{ do = "submit", id = "r{n}", prompt = "7*9", generate = 2 }}' for n in range(4))
FOUR = f"events = [{', '.join(_SUBMITS)}]"


@pytest.fixture
def repo(tmp_path):
    files = {"engine.py": ENGINE, "four.toml": FOUR, ".gitignore": "__pycache__\n.slotsim\n"}
    return Checkout.of(tmp_path, files)


def test_each_report_has_both_accesses_and_the_missing_wait(repo, cli):
    repo.edit(FORWARD_OVERTAKES)
    done = cli("run", "four.toml", *BACKEND, "--junit", "out.xml", "--html", "out.html")
    junit = ElementTree.parse(repo.path / "out.xml").find(".//failure").text
    for report in (done.stdout, junit, (repo.path / "out.html").read_text()):
        assert "write by a forward, on the forward stream, in step 2:" in report
        assert "earlier read by a copy to the host, on the copy stream, in step 1:" in report
        assert "missing wait: the forward stream must wait for the copy stream" in report
        assert f"{repo.place_of('reads=SLOT')} in serve" in report


def test_a_pull_request_shows_both_accesses_and_annotates_the_later(repo, cli):
    repo.edit(COPY_OVERTAKES)
    report = cli("fuzz", *BACKEND, "--runs", 1, "--workers", 1, "--json").json
    job = github.Job(
        exit_code=1, report=report, artifact="a", run_id="1", paths={"engine.py": "src/engine.py"}
    )
    error = next(github.annotations(job))
    assert f"file=src/engine.py,line={repo.place_of('reads=SLOT').partition(':')[2]}::" in error
    for text in (github.summary(job), error):
        assert f"{repo.place_of('writes=SLOT')} in serve" in text
        assert "missing wait: the copy stream must wait for the forward stream" in text


def test_a_race_is_new_unless_the_base_has_that_one(repo, cli):
    repo.edit_base(FORWARD_OVERTAKES)
    repo.edit(("class Engine:", "# Every line moves.\nclass Engine:"))
    same = cli("run", "four.toml", *GATE, "--json").json
    assert (same["findings"], [each["kind"] for each in same["inherited"]]) == ([], ["race"])
    repo.edit(COPY_OVERTAKES)
    (finding,) = cli("run", "four.toml", *GATE, "--json").json["findings"]
    sides = [finding["race"][side] for side in ("earlier", "later")]
    assert [(each["lane"], each["action"]) for each in sides] == [
        ("forward", "write"),
        ("write", "read"),
    ]


@pytest.mark.slow
def test_a_known_race_is_shrunk_and_hides_no_other(repo, cli):
    repo.edit_base(FORWARD_OVERTAKES)
    repo.save_patch("cure.diff", FORWARD_OVERTAKES[::-1])
    added = cli("known", "add", "four.toml", *BACKEND, "--name", "old", "--cure", "cure.diff")
    assert added.returncode == 0, added.stderr
    (witness,) = repo.path.glob("**/old.toml")
    assert len(slotsim.load(witness).events) == 2
    assert cli("run", "four.toml", *BACKEND, "--allow-known").returncode == 0
    repo.edit(COPY_OVERTAKES)
    assert cli("run", "four.toml", *BACKEND, "--allow-known").returncode == 1
