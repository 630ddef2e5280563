"""What `slotsim confirm --export` writes: a text for the engine's tracker, and one script."""

import ast
import collections
import inspect
import pprint
import re

from slotsim.backend.live.client import judge, player, script, wire
from slotsim.reports.confirm import facts_of
from slotsim.reports.console import visible
from slotsim.reports.findings import headline
from slotsim.reports.markdown import fenced
from slotsim.scenarios.writer import dumps
from slotsim.sim.confirm.records import Confirmation

REPORT, SCRIPT = FILES = ("report.md", "reproduce.py")
MARK = "Written by slotsim confirm."
"""Each file has it, so that none of the user's own is ever replaced."""

_SUSPECTS_SHOWN = 3
_SCRIPT_HEAD = f'''#!/usr/bin/env python3
"""Reproduce a fault against a running server: python {SCRIPT} [URL]

Exit 1 if it shows, 0 if it does not, and 2 if that cannot be told. It needs Python 3.10 and
`requests`. The traffic is in CASE, and the rest plays it. {MARK}
"""
'''


def exported_files(confirmation: Confirmation) -> dict[str, str]:
    return {REPORT: _report(confirmation), SCRIPT: _script(confirmation)}


def _report(confirmation: Confirmation) -> str:
    finding, played, engine = confirmation.finding, confirmation.played, confirmation.engine
    scenario, launch = confirmation.source.scenario, confirmation.case.launch
    title = scenario.title or (headline(finding) if finding else "a scenario")
    if not (finding or confirmation.is_confirmed):
        title = f"Nothing found: {title}"
    if played is None:
        seen = "It has not been tried on a whole server yet."
    else:
        seen = f"It {'shows' if confirmation.is_confirmed else 'did not show'} on {played.server}."
    releases = ", ".join(confirmation.releases)
    affected = f"It is in the releases {releases}." if releases else f"Only {engine} was tried."
    paragraphs = [
        f"# {_plain(title)}",
        "## Cause",
        *_cause(confirmation),
        _plain(affected),
        "## To reproduce",
        fenced("sh", "\n".join(launch.commands)),
        _plain(" ".join(launch.notes)),
        fenced("sh", f"pip install requests\npython {SCRIPT} {launch.url}"),
        "The script exits 1 if the fault shows, 0 if not, and 2 if it cannot tell, as when the "
        "control that it plays first fails. "
        "It empties the server's cache, and the fault may kill the server.",
        "## What was seen",
        _plain(seen),
        "\n".join(f"- {label}: {_plain(words)}" for label, words in facts_of(confirmation)),
        "<details><summary>The scenario, for <code>slotsim run</code></summary>",
        fenced("toml", dumps(scenario).strip()),
        "</details>",
        MARK,
    ]
    return "\n\n".join(paragraphs) + "\n"


def _cause(confirmation: Confirmation) -> list[str]:
    finding, engine = confirmation.finding, _plain(confirmation.engine)
    if finding is None:
        return [f"slotsim finds nothing wrong in this scenario on {engine}."]
    lines = [headline(finding), *filter(None, [finding.note])]
    lines += [f"noticed at {finding.site}, in {finding.function}"] * bool(finding.site)
    lines += [
        f"suspect: {each.site}, in {each.function}: {each.why}"
        for each in finding.suspects[:_SUSPECTS_SHOWN]
    ]
    paragraphs = [
        *filter(None, [_plain(finding.about)]),
        f"slotsim, which runs the scheduler of {engine} with a stand-in model, reports:",
        fenced("text", "\n".join(map(visible, lines))),
    ]
    if confirmation.cures:
        paragraphs.append("This edit ends it. It shows the place, and is not a proposed fix:")
    for cure in confirmation.cures:
        diff = [f"--- {cure.file}", *(f"-{line}" for line in cure.old.split("\n"))]
        diff += [f"+{line}" for line in cure.new.split("\n")]
        paragraphs.append(fenced("diff", "\n".join(diff)))
    return paragraphs


def _plain(words: str) -> str:
    """On one line, and with nothing that Markdown or a tracker would act on."""
    escaped = re.sub(r"[\\`*\[\]<>&#|~$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", visible(words))
    return re.sub(r"@|:(?=//)|(?<=www)\.", "\\g<0>\u200b", escaped)


def _script(confirmation: Confirmation) -> str:
    """The client's own modules, so that the script judges exactly as the command did."""
    played, kind = confirmation.played, confirmation.wire
    only = played.verdict.attempt if played and confirmation.is_confirmed else None
    own = inspect.getmodule(kind)
    sources = [inspect.getsource(each) for each in (wire, own, player, judge, script) if each]
    imports = _imports([ast.parse(source) for source in sources])
    # A scenario's text gets in only here, as the literals that Python itself writes.
    case = pprint.pformat(confirmation.case.data(only), width=100, sort_dicts=False, compact=True)
    ending = f'if __name__ == "__main__":\n    raise SystemExit(main({kind.__name__}, CASE))\n'
    head = "\n".join([_SCRIPT_HEAD, *imports, "", f"CASE = {case}"])
    return "\n\n\n".join([head, *map(_after_imports, sources), ending])


def _imports(modules: list[ast.Module]) -> list[str]:
    """Those of other packages, each once."""
    plain: set[str] = set()
    names: dict[str | None, set[str]] = collections.defaultdict(set)
    for node in (node for module in modules for node in module.body):
        if isinstance(node, ast.Import):
            plain.add(ast.unparse(node))
        elif isinstance(node, ast.ImportFrom) and not str(node.module).startswith("slotsim"):
            names[node.module].update(alias.name for alias in node.names)
    named = (f"from {module} import {', '.join(sorted(own))}" for module, own in names.items())
    return [*sorted(plain), *sorted(named)]


def _after_imports(source: str) -> str:
    body = ast.parse(source).body
    last = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)][-1]
    return "\n".join(source.splitlines()[last.end_lineno :]).strip()
