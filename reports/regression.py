"""Write scenarios as a pytest file, which fails until the engine under test is fixed."""

import importlib.metadata
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from slotsim.backend import registry, targets
from slotsim.backend.protocol import Target
from slotsim.errors import SlotsimError
from slotsim.files import read_text
from slotsim.reports.console import visible
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.writer import dumps

_HEADER = '''"""Regression tests written by slotsim. Each must run clean on the engine under test.

Choose that engine with pytest's --slotsim-engine, --slotsim-backend and --slotsim-device.
"""

import slotsim
'''
_TEST = re.compile(r"^def (test_\w+)\(", re.MULTILINE)

Options = tuple[str, ...]
"""What pytest needs on its command line to run a test on the engine that failed."""


class Regression(Struct, frozen=True):
    name: str
    scenario: Scenario
    target: Target
    """Where it failed."""


def check_destination(path: Path) -> None:
    """Refuse, before the work, a name that pytest cannot collect and a file of someone's own."""
    # pytest imports a test file under its bare name, which no other module may have.
    modules = {"conftest", "__init__", "slotsim", *sys.stdlib_module_names} - {"test"}
    is_taken = path.stem in modules or (
        not _is_found_in_a_folder(path) and path.stem in importlib.metadata.packages_distributions()
    )
    if path.suffix != ".py" or "." in path.stem or is_taken or re.search(r"\[|::", str(path)):
        stem = _identifier(path.stem).removeprefix("test_")
        raise SlotsimError(f"--pytest {path}: pytest cannot collect that. Try test_{stem}.py.")
    if path.is_file() and path.stat().st_size and not read_text(path).startswith(_HEADER):
        raise SlotsimError(f"--pytest {path} exists, and slotsim did not write it. Name another.")


def regression_text(
    earlier: str, regressions: Sequence[Regression]
) -> tuple[str, dict[Options, list[str]]]:
    """The file with a test for each scenario that it lacks, and these scenarios' tests' names."""
    source = earlier or _HEADER
    names: dict[Options, list[str]] = {}
    for regression in regressions:
        body = _body(regression)
        if body not in source:
            name = f"test_{_identifier(Path(regression.name).stem)}"
            while f"def {name}(" in source:
                name += "_again"
            source += f"\n\ndef {name}():\n{body}"
        own_name = _TEST.findall(source.partition(body)[0])[-1:]
        names.setdefault(_options(regression.target), []).extend(own_name)
    return source, names


def how_to_run(path: Path, source: str, names: Mapping[Options, Sequence[str]]) -> list[str]:
    """One command for each engine, which runs just the tests that belong to it."""
    lines, file = [], f"./{path}" if str(path).startswith("-") else str(path)
    for options, tests in names.items():
        is_whole = set(tests) == set(_TEST.findall(source))
        chosen = [file] if is_whole else [f"{file}::{test}" for test in dict.fromkeys(tests)]
        lines.append(f"run it with: {shlex.join(['pytest', *chosen, *options])}")
    if not _is_found_in_a_folder(path):
        lines.append(f"warning: pytest passes over {path.name} in a folder, unlike test_*.py")
    return lines


def _is_found_in_a_folder(path: Path) -> bool:
    return path.match("test_*.py") or path.match("*_test.py")


def _body(regression: Regression) -> str:
    target = regression.target
    replay = targets.as_test(targets.replay_table(target))
    literal = _literal(dumps(replace(regression.scenario, replay=replay, expect=None)))
    more = "" if replay.backend else f", backend={target.backend!r}"
    more += f", plugins={list(target.plugins)!r}" if target.plugins else ""
    return f"    scenario = {literal}\n    slotsim.check(slotsim.loads(scenario){more})\n"


def _options(target: Target) -> Options:
    """The test itself names the backend, but an engine alone would mean the default one."""
    backend = target.backend if target.engine and target.backend != registry.DEFAULT else None
    chosen = {"backend": backend, "engine": target.engine, "fault": target.fault}
    return tuple(f"--slotsim-{name}={value}" for name, value in chosen.items() if value)


def _identifier(words: str) -> str:
    return re.sub("[^a-z0-9]+", "_", words.lower()).strip("_") or "scenario"


def _literal(toml: str) -> str:
    """A string literal that reads like the file, whatever text is in it."""
    escaped = "\n".join(visible(line.replace("\\", "\\\\")) for line in toml.split("\n"))
    return '"""\\\n' + escaped.replace('""', '"\\"') + '"""'
