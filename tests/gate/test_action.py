"""The GitHub Action: its real scripts, run in a shallow clone as GitHub's runner would run them.

Folders stand in for GitHub's cache and artifacts, and the actions that use those are imitated.
"""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
import yaml
from markdown_it import MarkdownIt

from slotsim.cli.action.base import base_of, fetched
from slotsim.errors import SlotsimError
from slotsim.reports import github
from slotsim.sim.gate.git import fork_point

ROOT = Path(__file__).resolve().parents[2]
ACTION_TEXT = (ROOT / "action.yml").read_text()
ACTION = yaml.safe_load(ACTION_TEXT)
WORKFLOW_TEXT = (ROOT / "docs" / "github-actions.yml").read_text()

ENGINE = """\
from slotsim.backend.sites import frames_of, site_at
from slotsim.invariants.step import Crash, Step
from toy_backend import Toy


class Engine(Toy):
    def serve(self, submit):
        try:
            self.check(submit)
            yield from super().serve(submit)
        except ValueError as error:
            sites = tuple(site_at(*frame) for frame in frames_of(error.__traceback__))
            yield Step("donate", (submit.id,), crash=Crash(str(error), sites))

    def check(self, submit):
        if submit.generate > 20:
            raise ValueError("an old fault")

    def release(self, submit):
        self.free += self.held.pop(submit.id)
"""
RELEASE = "        self.free += self.held.pop(submit.id)\n"
HARMLESS = ENGINE + "        if not self.free:\n            self.free = []\n"
AWKWARD = "a ``` <b>b</b> [c](d) *e* 100%0A,\n::error::f\n##[error]g $(touch ran) \x1b[31m"
AWKWARD_BRANCH = "a`touch${IFS}ran`<b>$(id)'\";%0A"
AWKWARD_FOLDER = "my, 100% `engine`"


def crashing(message):
    lines = f"        print({message!r}, flush=True)\n        raise ValueError({message!r})\n"
    return ENGINE.replace(RELEASE, lines)


def git(folder, *arguments):
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    command = ["git", *author, "-C", str(folder), *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


class Origin:
    """The repository on GitHub."""

    def __init__(self, folder, engine_folder="python", branch="main"):
        self.folder, self.branch = folder, branch
        self.engine = f"{engine_folder}/engine.py"
        (folder / engine_folder).mkdir(parents=True)
        git(folder, "init", "-b", branch)
        self.first = self.commit(ENGINE)
        self.fork = self.commit()

    def commit(self, engine=None):
        if engine:
            (self.folder / self.engine).write_text(engine)
            git(self.folder, "add", ".")
        git(self.folder, "commit", "--allow-empty", "-m", os.urandom(4).hex())
        return git(self.folder, "rev-parse", "HEAD")

    def pull_request(self, engine):
        """Its event, whose base is out of date by the time that the test merge is made."""
        git(self.folder, "switch", "-c", "change")
        self.commit(engine)
        self.head = self.commit()
        git(self.folder, "switch", self.branch)
        self.tip = self.commit()
        git(self.folder, "switch", "--detach")
        git(self.folder, "merge", "--no-ff", "--no-edit", "change")
        self.merge = git(self.folder, "rev-parse", "HEAD")
        git(self.folder, "update-ref", "refs/pull/1/merge", self.merge)
        git(self.folder, "switch", self.branch)
        base = {"ref": self.branch, "sha": self.fork}
        return {"pull_request": {"base": base, "head": {"sha": self.head}}}

    def check_out(self, ref, folder, flags=("--depth=1",)):
        """What actions/checkout does."""
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        git(folder, "init")
        git(folder, "remote", "add", "origin", self.folder.as_uri())
        git(folder, "fetch", "--no-tags", *flags, "origin", f"+{ref}:refs/remotes/pull/1/merge")
        git(folder, "switch", "--detach", "refs/remotes/pull/1/merge")
        return folder


class Runner:
    def __init__(self, folder):
        self.folder, self.action, self.caches, self.run_id = folder, ROOT, {}, 0
        self.workspace, self.temp = folder / "work space", folder / "temp"
        self.environment = {"PYTHONPATH": str(ROOT / "tests"), "PIP_NO_INDEX": "1"}
        self.on_line = lambda process, line: None
        # This Python has slotsim already, so its venv is a copy of it, and its pip only takes note.
        self.python, self.pip_log = folder / "python", folder / "pip.log"
        self.python.write_text(
            '#!/bin/bash\ncase "$3" in\n'
            '  venv) mkdir -p "$4/bin" && cp "$0" "$4/bin/python" ;;\n'
            f'  pip) echo "${{*:4}}" >> {shlex.quote(str(self.pip_log))} ;;\n'
            f'  *) exec {shlex.quote(sys.executable)} "$@" ;;\nesac\n'
        )
        self.python.chmod(0o755)

    def run(self, event_name, event, *, until=None, **inputs):
        self.run_id += 1
        self.job = job = SimpleNamespace(code=0, log="", artifacts={})
        self.temp.mkdir(exist_ok=True)
        files = {name: self.temp / name for name in ("GITHUB_EVENT_PATH", "GITHUB_STEP_SUMMARY")}
        files["GITHUB_EVENT_PATH"].write_text(json.dumps(event))
        for path in (files["GITHUB_STEP_SUMMARY"], self.pip_log):
            path.write_text("")
        variables = {name: str(path) for name, path in files.items()} | {
            "GITHUB_ACTION_PATH": str(self.action),
            "GITHUB_EVENT_NAME": event_name,
            "GITHUB_RUN_ID": str(self.run_id),
            "RUNNER_TEMP": str(self.temp),
        }
        self.context = {f"github.run_{key}": str(self.run_id) for key in ("id", "number")}
        self.context |= {"github.run_attempt": "1", "runner.temp": str(self.temp)}
        assert inputs.keys() <= ACTION["inputs"].keys()
        inputs = {"torch-index": (self.folder / "index").as_uri(), "args": "--runs 24"} | inputs
        for name, about in ACTION["inputs"].items():
            self.context[f"inputs.{name}"] = inputs.get(name, self.fill(about.get("default", "")))
        for step in ACTION["runs"]["steps"]:
            if until and step.get("id") == until:
                break
            if self.is_due(step.get("if", "")):
                outputs = self.script(step, variables) if "run" in step else self.imitate(step)
                self.context |= {f"steps.{step.get('id')}.outputs.{k}": v for k, v in outputs}
        job.outputs = {name: self.fill(each["value"]) for name, each in ACTION["outputs"].items()}
        job.summary = files["GITHUB_STEP_SUMMARY"].read_text()
        job.commands, job.pip = commands_in(job.log), self.pip_log.read_text().splitlines()
        return job

    def fill(self, text):
        return re.sub(r"\$\{\{ ([\w.-]+) \}\}", lambda at: self.context.get(at[1], ""), str(text))

    def is_due(self, condition):
        pattern = r"(always\(\) && )?(?:(\S+) ([=!])= '(.*)')?"
        always, name, sign, value = re.fullmatch(pattern, condition).groups()
        holds = not name or (self.context.get(name, "") == value) == (sign == "=")
        return holds and (always or not self.job.code)

    def script(self, step, variables):
        script, output = self.temp / "step.sh", self.temp / "output"
        script.write_text(step["run"])
        output.write_text("")
        own = {name: self.fill(value) for name, value in step["env"].items()}
        with subprocess.Popen(
            [step["shell"], "--noprofile", "--norc", "-eo", "pipefail", script],
            cwd=self.workspace,
            env=os.environ | self.environment | variables | own | {"GITHUB_OUTPUT": str(output)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            for line in process.stdout:
                self.job.log += line
                self.on_line(process, line)
        self.job.code = process.returncode
        return [line.split("=", 1) for line in output.read_text().splitlines()]

    def imitate(self, step):
        given = {name: self.fill(value) for name, value in step["with"].items()}
        match step["uses"].partition("@")[0]:
            case "actions/setup-python":
                return [("python-path", str(self.python))]
            case "actions/cache/save":
                self.caches[given["key"]] = self.folder / "caches" / given["key"]
                copy(given["path"], self.caches[given["key"]])
            case "actions/cache/restore":
                starts = [given["key"], *given.get("restore-keys", "").split()]
                keys = [key for at in starts for key in reversed(self.caches) if key.startswith(at)]
                if keys:
                    copy(self.caches[keys[0]], given["path"])
                    return [("cache-hit", json.dumps(keys[0] == given["key"]))]
            case "actions/upload-artifact":
                artifact = self.folder / f"artifact-{self.run_id}"
                self.job.artifacts[given["name"]] = artifact
                for pattern in map(Path, given["path"].splitlines()):
                    for path in pattern.parent.glob(pattern.name):
                        copy(path, artifact / path.name)
            case other:
                pytest.fail(f"nothing imitates {other}")
        return []


def copy(source, destination):
    Path(destination).parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "-aT", source, destination], check=True)


def commands_in(log):
    """The workflow commands that the runner would obey, as (name, properties, message)."""
    commands, resume = [], None
    for line in re.split("[\r\n]", log):
        match = re.match(r"\s*::([\w-]+) ?(.*?)::(.*)", line) or re.search(
            r"##\[(\w+)()](.*)", line
        )
        if match and resume:
            resume = None if match[1] == resume else resume
        elif match and match[1] == "stop-commands":
            resume = match[3]
        elif match:
            pairs = (pair.split("=", 1) for pair in match[2].split(",") if pair)
            commands.append((match[1], {k: unquote(v) for k, v in pairs}, unquote(match[3])))
    return commands


def code_and_prose(markdown):
    """What Markdown shows as code, and all else that it shows or passes on as HTML."""
    tokens = [each for block in MarkdownIt().parse(markdown) for each in block.children or [block]]
    is_code = {"fence": True, "code_inline": True}
    return (
        "\n".join(each.content for each in tokens if is_code.get(each.type, False) == wanted)
        for wanted in (True, False)
    )


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path)


@pytest.fixture
def origin(tmp_path):
    return Origin(tmp_path / "origin")


def run_pull_request(runner, origin, engine, **inputs):
    event = origin.pull_request(engine)
    origin.check_out("refs/pull/1/merge", runner.workspace)
    return runner.run("pull_request", event, backend=f"{origin.engine}:Engine", **inputs)


def test_a_change_that_breaks_something_is_red(runner, origin, cli):
    job = run_pull_request(runner, origin, crashing("a new fault"))
    assert job.code == 1, job.log
    assert job.summary.startswith("## slotsim: FAIL\n")
    assert f"Change: `{origin.merge}`" in job.summary
    assert f"Base: `main` at `{origin.tip}`" in job.summary
    assert [job.outputs[key] for key in ("exit-code", "verdict", "base")] == [
        *("1", "FAIL", origin.tip)
    ]
    ((level, place, message),) = job.commands
    assert (level, place["file"], place["line"]) == ("error", "python/engine.py", "20")
    assert "a new fault" in message

    artifact = job.artifacts["slotsim"]
    names = {path.name for path in artifact.iterdir()}
    assert names == {"findings", "report.html", "report.json", "summary.md"}
    assert "gh run download 1 --name slotsim --dir slotsim\n" in job.summary
    copy(artifact, runner.workspace / "slotsim")
    shutil.rmtree(runner.temp)
    (replay,) = re.findall(r"^slotsim (run .*)", job.summary, re.MULTILINE)
    again = cli(*shlex.split(replay), cwd=runner.workspace, env=runner.environment)
    assert again.returncode == 1 and "a new fault" in again.stdout


def test_a_harmless_change_is_green_and_says_what_it_left_out(runner, origin):
    job = run_pull_request(runner, origin, HARMLESS)
    assert job.code == 0, job.log
    assert job.outputs["verdict"] == "pass, but 1 of 2 changed lines never ran"
    assert job.summary.startswith(f"## slotsim: {job.outputs['verdict']}\n")
    assert "new finding" not in job.summary
    assert re.search(r"Inherited from the base\n\n- .*`python/engine.py:17`", job.summary)
    ((level, place, _),) = job.commands
    assert (level, place["file"], place["line"]) == ("warning", "python/engine.py", "22")
    assert (job.artifacts["slotsim"] / "report.html").exists()
    assert not any("kept" in key for key in runner.caches)


def test_awkward_text_stays_text(runner, tmp_path):
    origin = Origin(tmp_path / "origin", AWKWARD_FOLDER, AWKWARD_BRANCH)
    job = run_pull_request(runner, origin, crashing(AWKWARD), name="$(touch ran), `too`")
    assert job.code == 1, job.log
    assert not list(tmp_path.rglob("ran"))

    assert "\n::error::f\n##[error]g" in job.log
    ((level, place, message),) = job.commands
    assert (level, place["file"]) == ("error", origin.engine)
    assert "100%0A," in message and "\x1b" not in message

    code, prose = code_and_prose(job.summary)
    for words in (AWKWARD_BRANCH, f"{origin.engine}:20", "a ``` <b>b</b> [c](d) *e* 100%0A,"):
        assert words in code
    assert not re.search("<b>|touch|engine|100%", prose)


def test_the_checks_for_awkward_text_see_it_where_it_is_not_escaped():
    assert [command[0] for command in commands_in(AWKWARD)] == ["error", "error"]
    assert "touch" in list(code_and_prose(f"`{AWKWARD_BRANCH}`"))[1]


def test_no_script_has_an_expression_in_it():
    steps = [*ACTION["runs"]["steps"], *yaml.safe_load(WORKFLOW_TEXT)["jobs"]["slots"]["steps"]]
    scripts = [step["run"] for step in steps if "run" in step]
    assert len(scripts) == 4 and not any("${{" in script for script in scripts)


def test_a_red_night_still_leaves_its_scenarios_for_the_next(runner, origin):
    origin.check_out("main", runner.workspace)
    backend = f"{origin.engine}:Engine"
    first = runner.run("schedule", {}, backend=backend)
    assert first.code == 1 and "an old fault" in first.summary, first.log
    assert "Base: none" in first.summary and f"Change: `{origin.fork}`" in first.summary
    assert "kept from earlier" not in first.summary

    origin.commit(ENGINE.replace("> 20", "< 0"))
    origin.check_out("main", runner.workspace)
    second = runner.run("schedule", {}, backend=backend)
    assert second.code == 0 and "kept from earlier" in second.summary, second.log
    assert "with seed 2" in second.summary


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"base": "--upload-pack=touch ran"}, "cannot fetch the base from origin"),
        ({"time": "$(touch ran)"}, "Invalid value for '--time'"),
        ({"args": "--help"}, "slotsim gave no verdict"),
    ],
)
def test_a_job_that_could_not_be_done_exits_2_and_says_why(runner, origin, inputs, cause):
    job = run_pull_request(runner, origin, HARMLESS, **inputs)
    assert (job.code, job.outputs["verdict"]) == (2, "INCOMPLETE"), job.log
    assert job.summary.startswith("## slotsim: INCOMPLETE\n") and cause in job.summary
    ((level, _, message),) = job.commands
    assert level == "error" and cause in message
    assert not list(runner.folder.rglob("ran"))


def test_a_cancelled_job_reports_what_it_has_found(runner, origin):
    def cancel(process, line):
        if line.startswith("found crash"):
            # Only once: Python writes a line again if a signal comes during its flush.
            runner.on_line = lambda *_: None
            process.send_signal(signal.SIGINT)

    runner.on_line = cancel
    job = run_pull_request(runner, origin, HARMLESS, base="none", time="20", args="")
    assert job.code == 1, job.log
    assert "interrupted" in job.summary and "an old fault" in job.summary
    assert list((job.artifacts["slotsim"] / "findings").iterdir())


def test_each_event_has_its_base(origin, tmp_path):
    request = origin.pull_request(HARMLESS)
    push = {"repository": {"default_branch": "main"}, "ref": "refs/heads/main"}
    group = {"merge_group": {"base_ref": "refs/heads/main", "base_sha": origin.tip}}
    for name, event, checked_out, expected in [
        ("pull_request", request, origin.merge, origin.tip),
        ("pull_request", request, origin.head, origin.fork),
        ("merge_group", group, origin.merge, origin.tip),
        ("push", push | {"before": origin.first}, origin.tip, origin.first),
        ("push", push | {"before": origin.head}, origin.tip, origin.fork),  # It was forced.
        ("push", push | {"ref": "refs/heads/change"}, origin.head, origin.fork),
        ("push", push | {"before": "0" * 40}, origin.tip, None),
        ("schedule", {}, origin.tip, None),
    ]:
        clone = origin.check_out(checked_out, tmp_path / "clone")
        base = base_of(name, event, clone)
        assert (base and fork_point(clone, fetched(base.ref, clone))) == expected, (name, event)
    with pytest.raises(SlotsimError, match="Use the pull_request event"):
        base_of("pull_request_target", request, clone)


def test_the_base_input_takes_any_ref(origin, tmp_path):
    origin.pull_request(HARMLESS)
    git(origin.folder, "tag", "-am", "A tag", "v1", origin.first)
    refs = {"main": origin.tip, "origin/main~1": origin.fork, "HEAD~3": origin.first}
    for ref, commit in (refs | {"v1": origin.first, origin.fork: origin.fork}).items():
        clone = origin.check_out(origin.head, tmp_path / "clone")
        assert fetched(ref, clone) == commit
    for ref in ("missing", "HEAD~99", "main:refs/heads/made"):
        with pytest.raises(SlotsimError, match="the base"):
            fetched(ref, clone)


def test_no_more_history_is_fetched_than_is_needed_and_none_is_lost(origin, tmp_path):
    origin.pull_request(HARMLESS)
    clone = origin.check_out(origin.merge, tmp_path / "clone")
    with pytest.raises(SlotsimError, match=r"shallow|no commit"):
        fork_point(clone, "HEAD^")
    fetched("HEAD^", clone)
    assert git(clone, "rev-list", "--count", "HEAD") == "3"
    whole = origin.check_out(origin.head, tmp_path / "whole", flags=())
    assert fetched("main", whole) == origin.tip
    assert git(whole, "rev-parse", "--is-shallow-repository") == "false"


def test_a_branch_left_by_an_earlier_job_is_fetched_again_if_it_can_be(origin, tmp_path):
    clone = origin.check_out("main", tmp_path / "clone")
    assert fetched("origin/main", clone) == origin.fork
    newer = origin.commit()
    assert fetched("origin/main", clone) == newer
    git(clone, "remote", "set-url", "origin", str(tmp_path / "out of reach"))
    assert fetched("origin/main", clone) == newer


def test_a_short_way_to_an_older_ancestor_does_not_end_the_fetching(origin, tmp_path):
    """The change has merged the base's newer commit, and both have merged one old branch since."""
    newer = [origin.commit() for _ in range(4)][-1]
    for branch in ("change", "base"):
        git(origin.folder, "switch", "-c", branch, newer)
        tip = [origin.commit() for _ in range(4)][-1]
        merge = ("commit-tree", "HEAD^{tree}", "-p", tip, "-p", origin.first, "-m", branch)
        git(origin.folder, "update-ref", "HEAD", git(origin.folder, *merge))
    clone = origin.check_out("change", tmp_path / "clone", flags=("--depth=2",))
    git(clone, "fetch", "--depth=2", "origin", "base")
    assert fork_point(clone, "base") == origin.first
    assert fork_point(clone, fetched("base", clone)) == newer


def test_a_summary_of_many_long_findings_fits_githubs_limit():
    keys = ("name", "kind", "pool", "station", "function", "message", "note", "about", "why")
    finding = dict.fromkeys((*keys, "replay"), "\N{SNOWMAN}" * 2000)
    finding |= {"site": None, "injected": False, "hits": 1}
    facts = {"summary": "FAIL", "runs": 1, "replayed_runs": 0, "seconds": 1, "seed": 0}
    report = facts | {"engine": "toy", "findings": [finding] * 200, "inherited": [finding] * 200}
    job = github.Job(exit_code=1, report=report, artifact="slotsim", run_id="1")
    summary = github.summary(job)
    assert len(summary.encode()) < 1 << 20 and "180 more are in report.json" in summary
    assert all("file" not in place for _, place, _ in commands_in(next(github.annotations(job))))


def test_packages_are_installed_once_and_slotsim_every_time(runner):
    runner.workspace.mkdir()
    torch, rest = runner.run("push", {}, until="search").pip
    assert f"--index-url {(runner.folder / 'index').as_uri()} torch==" in torch
    assert rest.endswith(f" {ROOT}[sglang,vllm]")
    pins = re.compile(r"\w+==[\d.]+")
    assert set(pins.findall(torch + rest)) == set(pins.findall((ROOT / "Makefile").read_text()))

    (again,) = runner.run("push", {}, until="search").pip
    assert again.endswith(f"--force-reinstall --no-deps {ROOT}")

    for text, calls in (("one", 3), ("one", 1), ("another", 3)):
        (runner.workspace / "my needs.txt").write_text(text)
        assert len(runner.run("push", {}, until="search", requirements="my needs.txt").pip) == calls
    missing = runner.run("push", {}, requirements="missing.txt")
    assert missing.code and "missing.txt" in missing.log and not missing.pip


@pytest.mark.slow
def test_the_real_installer_takes_slotsim_from_the_actions_folder(runner, origin, tmp_path):
    """pip is offline, and finds this environment's other packages as if it had installed them."""
    runner.action, runner.python = tmp_path / "the action", Path(sys.executable).resolve()
    packages = ("slotsim", "scenarios", "invariants", "backend", "sim", "reports")
    for name in (*packages, "action.yml", "pyproject.toml", "setup.py", "README.md", "LICENSE"):
        copy(ROOT / name, runner.action / name)
    lent = tmp_path / "lent"
    lent.mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not re.search(r"slotsim|^pip\b", path.name):
            (lent / path.name).symlink_to(path)
    runner.environment["PYTHONPATH"] += f"{os.pathsep}{lent}"
    runner.environment["PIP_NO_BUILD_ISOLATION"] = "0"  # pip reads this one backwards.

    job = run_pull_request(runner, origin, crashing("a new fault"))
    assert job.code == 1 and job.summary.startswith("## slotsim: FAIL"), job.log

    renderer = runner.action / "reports" / "github.py"
    renderer.write_text(renderer.read_text().replace("## slotsim:", "## upgraded:"))
    origin.check_out("main", runner.workspace)
    job = runner.run("push", {}, backend=f"{origin.engine}:Engine", base="HEAD^")
    assert runner.context["steps.packages.outputs.cache-hit"] == "true"
    assert job.code == 0 and job.summary.startswith("## upgraded: pass"), job.log


def lint(folder, action_text, workflow_text):
    """actionlint reads only an action's inputs, so its steps are also given as a workflow's."""
    action = yaml.safe_load(action_text)
    call = {"inputs": {name: {"type": "string"} for name in action["inputs"]}}
    outputs = {name: output["value"] for name, output in action["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": action["runs"]["steps"]}
    for name, text in {
        ".slotsim/action/action.yml": action_text,
        ".github/workflows/slotsim.yml": workflow_text,
        ".github/workflows/steps.yml": yaml.safe_dump(
            {"on": {"workflow_call": call}, "jobs": {"steps": job}}
        ),
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "init")
    return subprocess.run(["actionlint", "-oneline"], cwd=folder, capture_output=True, text=True)


@pytest.mark.skipif(
    not (shutil.which("actionlint") and shutil.which("shellcheck")),
    reason="needs actionlint and shellcheck, which .ci/run installs",
)
def test_actionlint_passes_the_action_and_the_workflow(tmp_path):
    clean = lint(tmp_path, ACTION_TEXT, WORKFLOW_TEXT)
    assert clean.returncode == 0, clean.stdout + clean.stderr

    mistakes = {
        "steps.keys.outputs.kept": ("steps.kyes.outputs.kept", '"kyes" is not defined'),
        "restore-keys:": ("restore-kyes:", '"restore-kyes" is not defined'),
        '>> "$GITHUB_OUTPUT"': (">> $GITHUB_OUTPUT", "SC2086"),
    }
    broken = ACTION_TEXT
    for right, (wrong, _) in mistakes.items():
        broken = broken.replace(right, wrong)
    red = lint(tmp_path, broken, WORKFLOW_TEXT + "        with: {bsae: main}\n")
    for complaint in ('"bsae" is not defined', *(each for _, each in mistakes.values())):
        assert complaint in red.stdout


def test_the_manual_lists_every_input_and_output():
    page = (ROOT / "docs" / "action.md").read_text()
    for heading in ("Inputs", "Outputs"):
        section = page.partition(f"## {heading}\n")[2].partition("\n## ")[0]
        listed = re.findall(r"^\| `([\w-]+)` \|", section, re.MULTILINE)
        assert listed == list(ACTION[heading.lower()])
