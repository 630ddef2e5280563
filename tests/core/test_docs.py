"""The manual's examples run, and say what the product says."""

import doctest
import importlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from documented import assert_documented, assert_shown, json_example

import slotsim
from slotsim.cli import app
from slotsim.invariants.situations import SITUATIONS
from slotsim.sim.project import Project, read_project

ROOT = Path(__file__).resolve().parents[2]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
NEEDS_SGLANG = re.compile(r"engine[ =]|sglang|bisect")


def cases(pattern):
    """Each match in any page. One that names SGLang is marked so."""
    return [
        pytest.param(
            match[1],
            id=f"{path.stem}-{text.count(chr(10), 0, match.start()) + 1}",
            marks=[pytest.mark.sglang] * bool(NEEDS_SGLANG.search(match[1])),
        )
        for path, text in PAGES.items()
        for match in re.finditer(pattern, text, re.MULTILINE | re.DOTALL)
    ]


def blocks(language):
    return cases(rf"^```{language}\n(.*?)^```")


def words_of(command):
    return shlex.split(command.replace("\\\n", " "), comments=True)[1:]


@pytest.mark.slow
@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples_run(code, tmp_path):
    (tmp_path / "test_example.py").write_text(f"{code}\n\ndef test_it_was_imported(): ...\n")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:xdist"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("text", blocks("toml"))
def test_toml_examples_are_read(text, tmp_path):
    if "tool.slotsim" in text:
        (tmp_path / "pyproject.toml").write_text(text)
        assert read_project(tmp_path) != Project()
    else:
        scenario = slotsim.loads(text)
        findings = slotsim.run(scenario).findings
        assert findings[0].matches(scenario.expect) if "[expect]" in text else findings == ()


@pytest.mark.parametrize("session", blocks("console"))
def test_shown_output_is_what_the_command_prints(session, cli):
    command, *shown = session.replace("\\\n", " ").removeprefix("$ ").splitlines()
    assert_shown(shown, cli(*words_of(command)).stdout)


def test_each_command_has_an_example_of_its_json():
    for name, command in typer.main.get_command(app).commands.items():
        for heading in [f"{name} {each}" for each in getattr(command, "commands", ())] or [name]:
            assert json_example(heading)["format"] == 1


def test_an_example_that_differs_from_the_output_is_noticed():
    shown = json_example("known list")
    assert_documented("known list", shown)
    for real in ({"known": []}, shown | {"new": 1}, shown | {"known": [{}]}, shown | {"known": 1}):
        with pytest.raises(AssertionError):
            assert_documented("known list", real)


def test_every_situation_is_defined():
    rows = re.findall(r"^\| `([\w-]+)` \| [^|]+ \|$", PAGES[ROOT / "docs/passes.md"], re.MULTILINE)
    assert sorted(rows) == sorted(SITUATIONS)


def test_the_readme_maps_every_page():
    readme, *pages = PAGES
    assert [page.name for page in pages if f"(docs/{page.name})" not in PAGES[readme]] == []


@pytest.mark.slow
@pytest.mark.parametrize("command", cases(r"^ {4}(slotsim (?:[^\n]*\\\n)*[^\n]*)$"))
def test_commands_are_accepted(command, cli):
    name, *arguments = words_of(command)
    parser = typer.main.get_command(app).commands[name]
    if name == "known":
        parser = parser.commands[arguments.pop(0)]
    parser.make_context(name, list(arguments))
    needs_more = NEEDS_SGLANG.search(command) or re.search(r"\.log|\.toml|cuda", command)
    if not needs_more:
        budget = ["--runs", "12"] * (name == "fuzz" and "--runs" not in arguments)
        assert cli(name, *arguments, *budget).returncode in (0, 1)


@pytest.mark.parametrize("module", ["slotsim", "slotsim.api", "slotsim.strategies"])
def test_docstring_examples(module):
    outcome = doctest.testmod(importlib.import_module(module))
    assert outcome.attempted and not outcome.failed


def test_links_lead_somewhere():
    for path, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            linked = (path.parent / file).resolve() if file else path
            assert linked.exists(), (path, file)
            headings = re.findall(r"^#+ (.*)", PAGES.get(linked, ""), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert not anchor or anchor in anchors, (path, anchor)
