"""The faults in docs/sglang-findings.md still show on SGLang 1.0.1, for the reasons it gives."""

import re

import pytest
from sglang_backend.causes import EDITS, FOLDER, run_without_cause
from sglang_backend.planted import in_worker

import slotsim
from slotsim.sim.project import read_project

pytestmark = pytest.mark.sglang

PAGE = FOLDER.with_suffix(".md").read_text()
NAMES = sorted(path.stem for path in FOLDER.glob("*.toml"))
PATHS = sorted(FOLDER.rglob("*.toml"))
"""With the further symptoms, which are named FAULT.SYMPTOM.toml."""


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_a_fault_shows_from_clients_alone_and_goes_when_its_cause_is_edited(path):
    name, case = path.name.partition(".")[0], slotsim.load(path)
    findings = slotsim.run(case).findings
    assert findings
    assert all(finding.matches(case.expect) and not finding.injected for finding in findings)
    assert in_worker(run_without_cause, name, case).findings == ()


def test_the_page_lists_every_fault_and_its_known_block_excuses_them(tmp_path):
    assert sorted(EDITS) == NAMES
    assert all(f"`{name}`" in PAGE for name in NAMES)
    (tmp_path / "pyproject.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    project = read_project(tmp_path)
    for path in PATHS:
        assert project.excuses(slotsim.run(path).findings), path.stem
    assert not project.excuses(slotsim.run("donate-and-free").findings)
