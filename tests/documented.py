"""Hold what a command has printed against what the manual shows of it."""

import json
import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
LEFT_OUT = "..."
# Their keys are data, such as the names of requests, and not part of the format.
MAPS = {"config", "outputs", "reached", "rejected", "renamed", "behind", "not_candidates"}


def assert_shown(shown, output):
    """Each shown line is printed, and in that order."""

    def plain(line):  # Line numbers and timings move, and so do the columns after them.
        return re.sub(r"[\s─]+", " ", re.sub(r"\d+", "N", line)).strip()

    printed = iter(map(plain, output.splitlines()))
    assert shown
    for line in shown:
        assert line.strip() in ("", LEFT_OUT) or plain(line) in printed, (line, output)


def json_example(heading):
    section = (DOCS / "json.md").read_text().split(f"\n## {heading}\n")[1]
    return json.loads(section.split("```json\n")[1].partition("```")[0])


def assert_documented(heading, document):
    """The example under that heading of json.md has the document's keys and types."""
    _compare(json_example(heading), document, heading)


def _compare(shown, real, place):
    if shown == LEFT_OUT or shown is None or real is None:
        return
    assert type(shown) is type(real) or {type(shown), type(real)} == {int, float}, place
    if isinstance(shown, list) and shown and real:
        _compare(shown[0], real[0], place)
    elif isinstance(shown, dict):
        keys = shown.keys() - {LEFT_OUT}
        wrong = keys - real.keys() if LEFT_OUT in shown else keys ^ real.keys()
        assert not wrong, f"docs/json.md and the output differ at {place}: {sorted(wrong)}"
        for key in keys - MAPS:
            _compare(shown[key], real[key], f"{place}.{key}")
