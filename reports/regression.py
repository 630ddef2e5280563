"""Write scenarios as a pytest file, which fails until the engine under test is fixed."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from slotsim.backend import targets
from slotsim.backend.protocol import Target
from slotsim.errors import SlotsimError
from slotsim.files import check_writable, read_text
from slotsim.reports.console import visible
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.writer import dumps

_HEADER = '''"""Regression tests written by slotsim. Each must run clean on the engine under test.

Choose that engine with pytest's --slotsim-engine, --slotsim-backend and --slotsim-device.
"""

import slotsim
'''


def check_destination(path: Path) -> None:
    """Refuse, before the work, to replace a file that holds someone's own tests."""
    check_writable(path)
    if path.is_file() and path.stat().st_size and not read_text(path).startswith(_HEADER):
        raise SlotsimError(f"--pytest {path} exists, and slotsim did not write it. Name another.")


def regression_text(path: Path, named: Sequence[tuple[str, Scenario, Target]]) -> str:
    """The file at `path`, with a test added for each scenario that it does not have yet."""
    source = (read_text(path) if path.is_file() else "") or _HEADER
    for name, scenario, target in named:
        replay = targets.as_test(targets.replay_table(target))
        literal = _literal(dumps(replace(scenario, replay=replay, expect=None)))
        if literal in source:
            continue
        stem = f"test_{re.sub('[^a-z0-9]+', '_', Path(name).stem.lower()).strip('_') or 'scenario'}"
        while f"def {stem}(" in source:
            stem += "_again"
        own_backend = "" if replay.backend else f", backend={target.backend!r}"
        source += (
            f"\n\ndef {stem}():\n    scenario = {literal}\n"
            f"    slotsim.check(slotsim.loads(scenario){own_backend})\n"
        )
    return source


def _literal(toml: str) -> str:
    """A string literal that reads like the file, whatever text is in it."""
    escaped = "\n".join(visible(line.replace("\\", "\\\\")) for line in toml.split("\n"))
    return '"""\\\n' + escaped.replace('""', '"\\"') + '"""'
