"""Fill a template. Every value is escaped, and the page's policy lets only our own script run."""

import base64
import functools
import hashlib
from collections.abc import Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from slotsim.reports.console import count, visible
from slotsim.reports.findings import headline, is_noticed_elsewhere
from slotsim.reports.hunks import diff_lines, guilty_sentence
from slotsim.reports.races import race_lines
from slotsim.reports.reach import by_feature, listings
from slotsim.reports.stalls import wait_lines
from slotsim.reports.suspects import each_suspected_once, role_of, source_lines
from slotsim.scenarios.writer import toml_value

if TYPE_CHECKING:
    import jinja2

_SCRIPTS = ("dom.js", "history.js", "paint.js", "chart.js", "lanes.js", "panels.js", "player.js")
_OF_FINDINGS = (
    diff_lines,
    guilty_sentence,
    wait_lines,
    race_lines,
    is_noticed_elsewhere,
    each_suspected_once,
    role_of,
    source_lines,
)


def render(
    template: str, command: str, tested: Sequence[str], *, scripted: bool = False, **values: Any
) -> str:
    """`tested` names backend, engine, tree core and device. A timeline needs `scripted`."""
    style = _asset("page.css") + (_asset("timeline.css") if scripted else "")
    script = "".join(map(_asset, _SCRIPTS)) if scripted else ""
    policy = f"default-src 'none'; img-src data:; style-src {_source(style)}"
    if script:
        policy += f"; script-src {_source(script)}"
    values |= {"command": command, "tested": list(dict.fromkeys(tested))}
    page = _environment().get_template(f"{template}.html")
    return page.render(style=style, script=script, policy=policy, **values)


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2  # Here, so that a command without --html starts no slower.

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: _read("templates", name)),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": count, "headline": headline, "toml": toml_value, "zip": zip}
    environment.filters |= {each.__name__: each for each in (*_OF_FINDINGS, by_feature, listings)}
    environment.filters["fields"] = lambda record: asdict(record).items()
    return environment


def _as_text(value: object) -> object:
    """Control characters are spelled out, since some would reorder or hide the text near them."""
    if hasattr(value, "__html__"):
        return value
    if type(value) is int:
        return f"{value:,}"
    lines = ("" if value is None else str(value)).split("\n")
    return "\n".join("\t".join(map(visible, line.split("\t"))) for line in lines)


def _asset(name: str) -> str:
    return _read("assets", name)


def _read(folder: str, name: str) -> str:
    return (resources.files("slotsim.reports.html") / folder / name).read_text("utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
