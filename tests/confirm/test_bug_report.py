"""What an exported report says of the version that was tested, and of the cure."""

import pytest
from confirm.mocked import TWO_ALIKE, prepared
from msgspec.structs import replace

from slotsim.backend.edits import Edit, in_whole_lines
from slotsim.cli import app
from slotsim.errors import SlotsimError
from slotsim.reports.bug_report import REPORT, exported_files
from slotsim.sim.gate.comparison import Side
from slotsim.sim.results import Finding


def report(**changes):
    found = replace(prepared(), finding=Finding(kind="leak", message="a slot is lost"))
    return exported_files(replace(found, **changes))[REPORT]


def test_a_checkouts_fault_is_not_laid_on_its_release():
    assert "Only Engine 1.0 was tried" in report()
    text = report(checkout=Side("/home/me/engine", "ab" * 20, edited=True))
    named = "Engine 1.0 (a checkout at commit abababababab, with uncommitted edits)"
    assert text.count("Engine 1.0") == text.count(named) == 2 and "/home/me" not in text


def test_a_cure_is_shown_in_the_lines_of_the_source():
    source = "if a:\n    pass\nelse:\n    if b:  # Why.\n        return 0\n"
    cure = Edit(file="pool.py", old="else: if b:", new="else:\n    if c:")
    lines = "--- pool.py\n-else:\n-    if b:  # Why.\n+else:\n+    if c:  # Why.\n"
    assert lines in report(cures=(in_whole_lines(cure, source),))
    assert in_whole_lines(cure, source * 2) is None


def test_a_report_with_no_finding_says_so_in_its_title():
    assert report().startswith("# leak") and report(finding=None).startswith("# Nothing found")


def test_a_finding_from_a_checkout_is_not_exported_from_a_release_that_lacks_it(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("slotsim.sim.confirm.servers.prepare", lambda *_, **__: prepared())
    (tmp_path / "saved.toml").write_text(TWO_ALIKE + 'replay = { backend = "sglang" }')
    with pytest.raises(SlotsimError, match=r"names no release.*add --engine PATH"):
        app(["confirm", "saved.toml", "--export", "report"], standalone_mode=False)
    assert not (tmp_path / "report").exists()
