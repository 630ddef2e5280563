"""Read scenario files, and name the line of whatever is wrong in one."""

import bisect
import contextlib
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from slotsim.errors import ScenarioError, SlotsimError, suggest
from slotsim.files import read_text
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.validate import Place, normal_key, scenario_from

SPECIMENS = Path(__file__).resolve().parent / "specimens"


class Source(Struct, frozen=True):
    """A scenario, and where it came from."""

    name: str
    """What to type to get it again: a path, or a specimen's name."""
    scenario: Scenario
    text: str = ""


def specimen_names() -> list[str]:
    return sorted(path.stem for path in SPECIMENS.glob("*.toml"))


def planted_specimen_names() -> list[str]:
    """Those that the built-in engine can show. The others need a release of a real one."""
    return [name for name in specimen_names() if read_specimen(name).scenario.replay.fault]


def read_specimen(name: str) -> Source:
    if name.lower() not in specimen_names():
        raise SlotsimError(f"there is no specimen {name!r}. {suggest(name, specimen_names())}")
    return parse(read_text(SPECIMENS / f"{name.lower()}.toml"), name.lower())


def read_one(name: str, witnesses: Callable[[], Mapping[str, Path]] = dict) -> Source:
    """The scenario in a file, or else the specimen or the known fault's witness of this name."""
    if _exists(name):
        return parse(read_text(Path(name)), name)
    if name.lower() in specimen_names():
        return read_specimen(name)
    if witness := witnesses().get(name.lower()):
        return parse(read_text(witness), name.lower())
    nearby = [str(path) for path in Path(name[:200]).parent.glob("*.toml")]
    advice = suggest(name, {*nearby, *specimen_names(), *witnesses()})
    raise SlotsimError(f"{name!r} is neither a file nor a specimen. {advice}")


def names_in(name: str) -> list[str]:
    """The scenario files in a folder. Any other name stands for itself."""
    if not (_exists(name) and Path(name).is_dir()):
        return [name]
    paths = [path for path in sorted(Path(name).rglob("*")) if _is_scenario(path, Path(name))]
    if not paths:
        raise SlotsimError(f"{name} holds no .toml scenario. Name a file or another folder.")
    return list(map(str, paths))


def parse(text: str, name: str) -> Source:
    document = parse_toml(text, name)
    with located(name, text):
        return Source(name, scenario_from(document), text)


def parse_toml(text: str, name: str) -> dict[str, Any]:
    # Python reads a hexadecimal number of any length, but refuses to print it in a message.
    if huge := re.search(r"\b0[xob][0-9a-fA-F_]{1000}", text):
        line = text.count("\n", 0, huge.start()) + 1
        raise SlotsimError(f"{name}, line {line}: this number is far too large.")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        problem, _, where = str(error).rpartition(" (at ")
        match = re.match(r"line (\d+)", where)
        line = int(match[1]) if match else text.rstrip("\n").count("\n") + 1
        advice = (
            "Check its quotes, commas and brackets."
            if match
            else "The file ends too soon: close the open bracket or quote."
        )
        raise SlotsimError(f"{name}, line {line}: broken TOML ({problem}). {advice}") from None
    except (RecursionError, ValueError):
        raise SlotsimError(f"{name}: broken TOML, nested too deep or with a huge number.") from None


@contextlib.contextmanager
def located(name: str, text: str) -> Iterator[None]:
    """Put the file and line in front of any error about a scenario."""
    try:
        yield
    except ScenarioError as error:
        line = _line_of(text, error.place) if text else None
        where = [name] if line is None else [name, f"line {line}"]
        if len(error.place) > 1 and isinstance(error.place[1], int):
            where.append(f"{str(error.place[0]).removesuffix('s')} {error.place[1] + 1}")
        raise type(error)(f"{', '.join(where)}: {error}") from None


def _exists(name: str) -> bool:
    try:
        return bool(name) and Path(name).exists()
    except OSError:
        return False


def _is_scenario(path: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    return path.suffix.lower() == ".toml" and path.name != "pyproject.toml" and not hidden


def _line_of(text: str, place: Place) -> int | None:
    """The line that defines `place`. tomllib keeps no positions, so search the file's prefixes."""
    lines = text.split("\n")
    whole = _prefix(lines, len(lines))
    while place and not _defines(whole, place):
        place = place[:-1] if len(place) > 2 else ()
    if not place:
        return None
    counts = range(len(lines) + 1)
    return bisect.bisect_left(counts, True, key=lambda n: _defines(_prefix(lines, n), place))


def _prefix(lines: list[str], count: int) -> Any:
    """The first `count` lines as TOML, or a few more where those end inside a value."""
    for end in range(count, min(count + 50, len(lines)) + 1):
        for closer in ("\n]", ""):
            with contextlib.suppress(tomllib.TOMLDecodeError):
                return tomllib.loads("\n".join(lines[:end]) + closer)
    return {}


def _defines(node: Any, place: Place) -> bool:
    for part in place:
        if isinstance(node, dict):
            node = {normal_key(key): value for key, value in node.items()}.get(str(part))
        elif isinstance(node, list) and isinstance(part, int) and part < len(node):
            node = node[part]
        else:
            return False
    return node is not None
