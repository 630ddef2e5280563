"""Run `slotsim fuzz` as the event and the inputs ask, and tell GitHub what it found."""

import contextlib
import json
import os
import secrets
import shlex
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Collection, Sequence
from pathlib import Path

from slotsim.backend import registry, targets
from slotsim.backend.code import code_of
from slotsim.backend.releases import is_release
from slotsim.cli.action.base import Base, base_of, fetched
from slotsim.errors import SlotsimError, internal_error
from slotsim.files import read_text, write_text
from slotsim.reports import github
from slotsim.sim.gate import git
from slotsim.sim.search.campaign import INTERRUPTED

SECONDS, NIGHTLY_SECONDS = "120", "3600"
_CAMPAIGNS = ("schedule", "workflow_dispatch")
"""The events whose kept scenarios are cached."""
_LAST_LINES = 10


def main(out: Path) -> int:
    name = _input("name")
    job = github.Job(
        artifact=name,
        run_id=os.environ["GITHUB_RUN_ID"],
        folders={str(out): f"./{name}", str(Path.cwd()): "."},
    )
    # The runner obeys commands anywhere in the log, and an engine may print anything.
    token = secrets.token_hex()
    print(f"::stop-commands::{token}", flush=True)
    try:
        _search(job, out)
    except Exception as error:
        job.exit_code, job.error = 2, str(internal_error(error))
    summary = github.summary(job)
    print(summary, f"::{token}::", *github.annotations(job), sep="\n")
    write_text(out / "summary.md", summary)
    _append("GITHUB_STEP_SUMMARY", summary)
    is_campaign = os.environ["GITHUB_EVENT_NAME"] in _CAMPAIGNS
    outputs = {
        "exit-code": job.exit_code,
        "verdict": job.verdict,
        "base": job.report.get("base", {}).get("commit") or "",
        "folder": out,
        "keep": json.dumps(is_campaign and bool(job.report)),
    }
    _append("GITHUB_OUTPUT", "".join(f"{key}={value}\n" for key, value in outputs.items()))
    return job.exit_code


def _search(job: github.Job, out: Path) -> None:
    backend = _input("backend") or None
    is_a_checkout = backend is None or bool(registry.record_named(backend).releases)
    engine = _input("engine") or ("." if is_a_checkout else None)
    target = targets.choose(backend=backend, engine=engine)
    root = code_of(target).root
    job.commit = None if is_release(target.engine or "") else git.commit_of(root, "HEAD")
    base = _base(root)
    job.base_name = base and base.name
    is_nightly = os.environ["GITHUB_EVENT_NAME"] == "schedule"
    flags = [
        f"--time={_input('time') or (NIGHTLY_SECONDS if is_nightly else SECONDS)}",
        f"--seed={_input('seed') or 0}",
        f"--workers={len(os.sched_getaffinity(0))}",
        # Judging is outside the budget, so going on with a badly broken change would take long.
        *([f"--base={base.ref}"] if base else ["--allow-known", "--keep-going"]),
        *_more_flags(),
        # The last of a repeated flag wins, so `args` cannot move what is read back here.
        f"--backend={target.backend}",
        *[f"--engine={target.engine}"] * bool(target.engine),
        *(f"--out={out}", f"--html={out / 'report.html'}", "--json"),
    ]
    exit_code, last_lines = _fuzz(flags, out / "report.json")
    with contextlib.suppress(ValueError):  # After an error there is none.
        job.report = json.loads(read_text(out / "report.json"))
    # Python also exits with 1 when it cannot start, and that is no finding.
    if exit_code == INTERRUPTED or (job.report and exit_code in (0, 1)):
        job.exit_code = exit_code
    if job.exit_code not in (0, 1):
        job.error = last_lines or f"slotsim gave no verdict, and its exit code was {exit_code}."
    if job.commit:
        job.paths = _paths_in_repository(github.files_named(job), root)


def _base(root: Path) -> Base | None:
    asked = _input("base")
    if asked == "none":
        return None
    if is_release(asked) or asked.startswith(("/", "./", "../")):
        return Base(asked, asked)
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    base = Base(asked, asked) if asked else base_of(os.environ["GITHUB_EVENT_NAME"], event, root)
    return base and Base(base.name, fetched(base.ref, root))


def _more_flags() -> list[str]:
    try:
        return shlex.split(_input("args"))
    except ValueError as error:
        raise SlotsimError(f"cannot read the `args` input: {str(error).lower()}.") from None


def _fuzz(flags: Sequence[str], report: Path) -> tuple[int, str]:
    """The exit code, and the end of what it said, which is also passed on to the log."""
    command = [sys.executable, "-P", "-m", "slotsim", "fuzz", *flags]
    last_lines: deque[str] = deque(maxlen=_LAST_LINES)
    report.parent.mkdir(parents=True, exist_ok=True)
    with (
        report.open("wb") as file,
        subprocess.Popen(
            command, stdout=file, stderr=subprocess.PIPE, encoding="utf-8", errors="replace"
        ) as child,
    ):
        # When a job is cancelled, the runner signals this process only.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: child.terminate())
        for line in child.stderr or ():
            print(line.rstrip("\n"), flush=True)
            last_lines.append(line)
    return child.returncode, "".join(last_lines).strip()


def _paths_in_repository(files: Collection[str], root: Path) -> dict[str, str]:
    """A site starts at the engine's root, but a user's backend may give only a file's name."""
    top = git.top_of(root)
    tracked = git.paths(top, "ls-files", "-z")
    paths = {}
    for file in files:
        exact = os.path.relpath(root / file, top)
        alike = [path for path in tracked if f"/{path}".endswith(f"/{file}")]
        if exact in tracked or len(alike) == 1:
            paths[file] = exact if exact in tracked else alike[0]
    return paths


def _input(name: str) -> str:
    return os.environ.get(f"INPUT_{name.upper()}", "").strip()


def _append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
