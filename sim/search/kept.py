"""The scenarios that campaigns in a folder have kept. They outlive engines, seeds and upgrades.

`kept.jsonl` has one on each line, as JSON in the shape of a scenario file.
"""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock

from slotsim.errors import SlotsimError
from slotsim.files import read_text, write_text
from slotsim.scenarios.reader import located
from slotsim.scenarios.scenario import FORMAT, Scenario
from slotsim.scenarios.validate import scenario_from
from slotsim.sim.search.corpus import MOST_KEPT

_NAME = "kept.jsonl"
_MOST_LINES = 2 * MOST_KEPT
_LIMIT_BYTES = 1 << 30
_FIRST_RELEASE_STATE = re.compile(r"[0-9a-f]{12}\.json")


def read_kept(out: Path) -> list[Scenario]:
    """Those that showed a finding come first."""
    scenarios: dict[str, Scenario] = {}
    for place, document in (*_documents(out / _NAME), *_from_first_release(out)):
        with located(place, ""):
            scenario = scenario_from(document)
        scenarios.setdefault(_line_of(scenario), scenario)
    return list(scenarios.values())[:_MOST_LINES]


def write_kept(out: Path, scenarios: Iterable[Scenario]) -> None:
    """Put these ahead of the ones that are there. Only past the limit is any dropped."""
    ours = [_line_of(scenario) for scenario in scenarios]
    try:
        # Another campaign in this folder must not write between our read and our write.
        with FileLock(out / f".{_NAME}.lock"):
            lines = dict.fromkeys([*ours, *filter(str.strip, _lines(out / _NAME))])
            write_text(out / _NAME, "".join(f"{line}\n" for line in list(lines)[:_MOST_LINES]))
    except OSError as error:
        raise SlotsimError(f"cannot write {out / _NAME}: {error.strerror}.") from None


def _line_of(scenario: Scenario) -> str:
    document = {"format": FORMAT, **msgspec.to_builtins(scenario)}
    return msgspec.json.encode(document, order="deterministic").decode()


def _lines(path: Path) -> list[str]:
    return read_text(path, limit_bytes=_LIMIT_BYTES).split("\n") if path.exists() else []


def _documents(path: Path) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(_lines(path), 1):
        try:
            if line.strip():
                yield f"{path}, line {number}", json.loads(line)
        except (ValueError, RecursionError):
            raise SlotsimError(f"{path}, line {number}: broken JSON. Delete that line.") from None


def _from_first_release(out: Path) -> list[tuple[str, Any]]:
    """That release kept its scenarios only inside each campaign's state."""
    found, others = [], []
    for path in sorted((out / "campaigns").glob("*.json")):
        if _FIRST_RELEASE_STATE.fullmatch(path.name):
            try:
                state = json.loads(read_text(path, limit_bytes=_LIMIT_BYTES))
                found += [(str(path), each["scenario"]) for each in state["discoveries"]]
                others += [(str(path), each) for each in state["corpus"]["scenarios"]]
            except (ValueError, KeyError, TypeError):
                raise SlotsimError(f"{path} is damaged. Delete it to go on without it.") from None
    return found + others
