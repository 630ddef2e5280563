"""What a release of slotsim offers, as plain data.

`stored/surface.json` is this script's output under the first release:

    PYTHONPATH=FIRST_RELEASE python tests/first_release/surface.py
"""

import inspect
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import typer

import slotsim
from slotsim.backend.sglang.forks import register_holder
from slotsim.cli import app

ROOT = Path(__file__).resolve().parents[2]
LOG = Path(__file__).parent / "stored" / "server.log"
COMMANDS = {
    "run": ("run", "refusal-leak", "--trace"),
    "run several": ("run", "refusal-leak", "donate-and-free"),
    "shrink": ("shrink", "donate-and-free"),
    "fuzz": ("fuzz", "--fault", "donate-and-free", "--runs", "40"),
    "read": ("read", str(LOG)),
    "repro": ("repro", str(LOG), "--runs", "60"),
    "mutate": (
        "mutate",
        "refusal-leak",
        "--target",
        "backend.builtin.admission:Admission.give_back",
    ),
    "specimens": ("specimens",),
}
_BY_NAME = ("outputs", "reached", "config", "rejected")
"""Their keys are a run's own."""


def flags():
    return {
        name: sorted(flag for each in command.params for flag in each.opts if flag[0] == "-")
        for name, command in typer.main.get_command(app).commands.items()
    }


def signatures():
    strategies = slotsim.strategies
    functions = [getattr(slotsim, name) for name in ("run", "check", "load", "loads", "dumps")]
    return {
        function.__name__: [
            [each.name, each.kind.name, each.default is each.empty]
            for each in inspect.signature(function).parameters.values()
        ]
        for function in (
            *functions,
            strategies.scenarios,
            strategies.state_machine,
            register_holder,
        )
    }


def json_keys(arguments):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "slotsim", *arguments, "--json"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return {"exit": done.returncode, "keys": sorted(set(_paths(json.loads(done.stdout), "")))}


def _paths(value, path):
    yield path
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, path)
    elif isinstance(value, dict) and not path.endswith(_BY_NAME):
        for key, item in value.items():
            yield from _paths(item, f"{path}.{key}")


def finding_of(scenario):
    return first_finding(slotsim.run(ROOT / scenario if "/" in scenario else scenario))


def first_finding(result):
    keys = ("kind", "pool", "ids", "station", "requests", "function", "injected")
    return json.loads(json.dumps({key: getattr(result.findings[0], key) for key in keys}))


def main():
    specimens = sorted(path.stem for path in ROOT.glob("scenarios/specimens/*.toml"))
    witnesses = [
        str(each.relative_to(ROOT)) for each in ROOT.glob("docs/sglang-findings/**/*.toml")
    ]
    surface = {
        "flags": flags(),
        "signatures": signatures(),
        "json": {name: json_keys(arguments) for name, arguments in COMMANDS.items()},
        "specimens": {name: finding_of(name) for name in specimens},
        "faults": {path: finding_of(path) for path in sorted(witnesses)},
    }
    lines = (
        f'"{part}": {{\n'
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in items.items())
        + "\n}"
        for part, items in surface.items()
    )
    print("{\n" + ",\n".join(lines) + "\n}")


if __name__ == "__main__":
    main()
