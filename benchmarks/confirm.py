"""Which faults show on a whole SGLang server, and that nothing else does. Needs the confirm extra.

    python benchmarks/confirm.py first [NAME ...]    the first release's eleven findings
    python benchmarks/confirm.py others [NAME ...]   every other known fault, on its own release
    python benchmarks/confirm.py clean [NAME ...]    the witnesses of fixed faults, on 1.0.1

`first` also plays each on a copy of 1.0.1 with its curing edit, and runs its exported script
against both servers, in an environment that has only `requests`.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Iterator
from pathlib import Path

import processor_time

from slotsim.backend.edits import places_of
from slotsim.backend.live.process import Booted, booted
from slotsim.backend.protocol import Target
from slotsim.backend.releases import locate
from slotsim.backend.sglang.record import RECORD
from slotsim.errors import SlotsimError
from slotsim.reports.confirm import confirmation_json
from slotsim.scenarios.reader import read_one
from slotsim.sim.confirm import servers
from slotsim.sim.confirm.records import Confirmation
from slotsim.sim.novelty.known import published_faults

RELEASE = "1.0.1"
FIRST = (
    "abort-passes-length",
    "aborted-turn-virtual-node",
    "checkpoint-off-page",
    "chunks-fill-window",
    "own-prefix-fills-window",
    "preempted-turn-keeps-row",
    "prompt-in-last-page",
    "retracted-turn-counts-as-finished",
    "session-blocks-queue",
    "session-holds-last-row",
    "session-keeps-rejected-draft",
)
WITNESSES = Path(__file__).resolve().parents[1] / "docs" / "sglang-findings"
FAULTS = {fault.name: fault for fault in published_faults(Target(backend="sglang"))}


def first(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        python, copy = _bare_python(Path(scratch, "bare")), Path(scratch, "copy")
        shutil.copytree(locate(RECORD, RELEASE), copy, ignore=shutil.ignore_patterns("*.pyc"))
        for name in names or FIRST:
            report = Path(scratch, f"{name}-report")
            with _row(name) as cells:
                started_s = processor_time.spent_s()
                cells.append(_outcome(_command(name, report)))
                cells.append(f"{processor_time.spent_s() - started_s:.0f} s")
                published = _prepare(name, RELEASE)
                with _server(published) as server:
                    cells.append(f"script exits {_script(python, report, server)}")
                with _cured(copy, published) as folder:
                    cured = _prepare(name, str(folder))
                    with _server(cured) as server:
                        cells.append(f"cured: {_on(cured, server)}")
                        cells.append(f"script exits {_script(python, report, server)}")


def others(names: list[str]) -> None:
    for name in names or [name for name in FAULTS if name not in FIRST]:
        _play(name, FAULTS[name].witness.replay.engine)


def clean(names: list[str]) -> None:
    fixed = [name for name, fault in FAULTS.items() if RELEASE not in fault.entry.releases]
    for name in names or fixed:
        _play(name, RELEASE)


def _play(name: str, release: str) -> None:
    with _row(name) as cells:
        cells.append(release)
        prepared = _prepare(name, release)
        with _server(prepared) as server:
            cells.append(_on(prepared, server))


@contextlib.contextmanager
def _row(name: str) -> Iterator[list[str]]:
    cells, started = [name], time.monotonic()
    try:
        yield cells
    except SlotsimError as error:
        cells.append(f"error: {error}")
    print(" | ".join(cells), f"| {time.monotonic() - started:.0f} s by the clock", flush=True)


def _command(name: str, report: Path) -> dict:
    words = ["confirm", WITNESSES / f"{name}.toml", "--engine", RELEASE, "--export", report]
    done = subprocess.run([sys.executable, "-m", "slotsim", *words, "--json"], capture_output=True)
    if done.returncode == 2:
        raise SlotsimError(done.stderr.decode())
    return json.loads(done.stdout)


def _prepare(name: str, engine: str) -> Confirmation:
    source = read_one(str(WITNESSES / f"{name}.toml"))
    return servers.prepare(source, Target(backend="sglang", engine=engine))


def _server(prepared: Confirmation) -> contextlib.AbstractContextManager[Booted]:
    booter = servers.booter_for(prepared.target, prepared.case.scenario)
    return booted(booter, prepared.case.scenario, locate(RECORD, prepared.target.engine))


def _on(prepared: Confirmation, server: Booted) -> str:
    booter = servers.booter_for(prepared.target, prepared.case.scenario)
    return _outcome(confirmation_json(servers.on_booted(prepared, booter, server, lambda _: None)))


def _outcome(document: dict) -> str:
    verdict = "CONFIRMED" if document["confirmed"] else "not confirmed"
    seen = document["crash"] or document["detail"] or document["other_symptom"] or "no symptom"
    found = [finding["kind"] for finding in document["findings"]] or ["nothing"]
    control = f"control {document['control']} ({document['control_traffic']})"
    return f"{verdict} in {document['plays']} plays, {seen}, {control}, slotsim finds {found[0]}"


@contextlib.contextmanager
def _cured(copy: Path, published: Confirmation) -> Iterator[Path]:
    """Under a name of its own, since a worker is kept for each folder."""
    folder = copy.rename(copy.with_name(published.finding.name))
    texts = {folder / cure.file: (folder / cure.file).read_text() for cure in published.cures}
    for cure in published.cures:
        text = (folder / cure.file).read_text()
        old = places_of(cure.old, text)[0][0]
        (folder / cure.file).write_text(text.replace(old, cure.new.strip()))
    try:
        yield folder
    finally:
        for file, text in texts.items():
            file.write_text(text)
        folder.rename(copy)


def _bare_python(folder: Path) -> Path:
    venv.create(folder)
    python = folder / "bin" / "python"
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "requests"]
    subprocess.run(install, check=True)
    probe = subprocess.run([python, "-I", "-c", "import slotsim"], capture_output=True)
    if probe.returncode == 0:
        raise SystemExit("The script's environment has slotsim.")
    return python


def _script(python: Path, report: Path, server: Booted) -> int:
    variables = {"PATH": os.environ["PATH"], "SGLANG_ADMIN_API_KEY": server.key}
    command = [python, "-I", report / "reproduce.py", server.url]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if not done.stdout.splitlines()[-1].startswith(("FAIL", "pass")):
        raise SlotsimError(f"the script gave no verdict: {done.stdout}{done.stderr}")
    return done.returncode


if __name__ == "__main__":
    parts = {"first": first, "others": others, "clean": clean}
    if sys.argv[1:2] not in ([name] for name in parts):
        raise SystemExit(__doc__)
    processor_time.adopt_orphans()
    parts[sys.argv[1]](sys.argv[2:])
