"""A job summary and annotations for GitHub, from the JSON report of `slotsim fuzz`.

Users' text goes into Markdown only as code, where GitHub makes no link, mention or emoji of it.
"""

import itertools
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from slotsim.invariants.accesses import Race
from slotsim.invariants.violation import ranges
from slotsim.reports import markdown
from slotsim.reports.console import count, visible
from slotsim.reports.hunks import diff_lines, guilty_sentence
from slotsim.reports.races import race_lines
from slotsim.reports.reach import reach_words
from slotsim.reports.stalls import wait_lines
from slotsim.sim.hunks.records import Guilty
from slotsim.sim.stalls.records import Wait

Document = Mapping[str, Any]

# GitHub drops a summary of more than 1 MiB.
MOST_SHOWN = 20
MOST_HUNKS = 3
MOST_CHARACTERS = 1000


class Job(Struct, kw_only=True):
    """A search, and what its report cannot know about the job that ran it."""

    exit_code: int = 2
    report: Document = {}
    """Empty if slotsim stopped before it had one."""
    error: str = ""
    commit: str | None = None
    base_name: str | None = None
    artifact: str
    run_id: str
    paths: dict[str, str] = {}
    """For each file that the report names, its path in the repository."""
    folders: dict[str, str] = {}
    """What the runner's folders are called for a user who has downloaded the artifact."""

    def having(self, standing: str) -> Sequence[Document]:
        findings: Sequence[Document] = self.report.get(standing, ())
        return findings

    @property
    def missed(self) -> Sequence[str]:
        sites: Sequence[str] = self.report.get("changed_lines", {}).get("missed", ())
        return sites

    @property
    def verdict(self) -> str:
        return str(self.report["summary"]) if self.exit_code in (0, 1) else "INCOMPLETE"


def files_named(job: Job) -> set[str]:
    findings = (each for key in ("findings", "inherited", "known") for each in job.having(key))
    sites = (*job.missed, *(_site(finding) for finding in findings))
    return {site.rpartition(":")[0] for site in sites if site}


def summary(job: Job) -> str:
    blocks = [f"## slotsim: {job.verdict}", _facts(job)]
    if errors := _errors(job):
        blocks += ["### Errors", _fenced(errors)]
    if job.missed:
        missed = (_code(f"{job.paths.get(file, file)}:{ranges(at, 12)}") for file, at in _gaps(job))
        blocks += ["### Changed lines that never ran", _bullets(list(missed))]
    if new := job.having("findings"):
        download = ["gh", "run", "download", job.run_id, "--name", job.artifact]
        blocks += [
            f"### {count(len(new), 'new finding')}",
            "To replay one, check out the change and download this run's artifact:",
            _fenced([shlex.join([*download, "--dir", job.artifact])]),
            *(block for finding in new[:MOST_SHOWN] for block in _finding(finding, job)),
            *[_more(new)] * (len(new) > MOST_SHOWN),
        ]
    for standing, heading in (("inherited", "Inherited from the base"), ("known", "Known")):
        if old := job.having(standing):
            lines = [f"{_title(each, job)}, in {count(each['hits'], 'run')}" for each in old]
            blocks += [f"### {heading}", _bullets(lines)]
    if notes := _notes(job.report):
        blocks += ["<details><summary>What the verdict leaves out</summary>", _fenced(notes)]
        blocks.append("</details>")
    return "\n\n".join(filter(None, blocks)) + "\n"


def annotations(job: Job) -> Iterator[str]:
    """Workflow commands, one to a line."""
    for finding in job.having("findings")[:MOST_SHOWN]:
        file, _, line = _site(finding).rpartition(":")
        lines = [*_guilt(finding), *_account(finding)]
        lines += [f"replay: {each}" for each in _replay(finding, job)]
        yield _command("error", _cause(finding), lines, job.paths.get(file), line)
    if errors := _errors(job):
        yield _command("error", "the search is incomplete", errors)
    for file, at in _gaps(job)[:MOST_SHOWN]:
        message = f"No scenario reached these changed lines of {file}: {ranges(at, 12)}."
        yield _command("warning", "never ran", [message], job.paths.get(file), str(at[0]))


def _facts(job: Job) -> str:
    report = job.report
    facts = [f"Change: {_code(job.commit)}"] if job.commit else []
    if facts and report.get("change", {}).get("edited"):
        facts[0] += ", with uncommitted edits"
    if base := report.get("base"):
        commit = f" at {_code(base['commit'])}" if base["commit"] else ""
        reached = len(report["changed_lines"]["reached"])
        total = reached + len(job.missed)
        facts += [
            f"Base: {_code(job.base_name or base['name'])}{commit}",
            f"{reached:,} of {count(total, 'changed line')} ran"
            if total
            else "No line of ownership code is changed",
        ]
    elif report:
        facts.append("Base: none")
    if report:
        kept = f", {report['replayed_runs']:,} of them kept from earlier campaigns"
        facts.append(
            f"{count(report['runs'], 'run')} on {_code(report['engine'])} in "
            f"{report['seconds']:.0f} s with seed {report['seed']}"
            + kept
            * bool(report["replayed_runs"])
        )
    return _bullets(facts)


def _errors(job: Job) -> list[str]:
    errors = [
        each["message"] + (f" ({_local(each['scenario'], job)})" if each["scenario"] else "")
        for each in job.report.get("errors", ())
    ]
    errors += ["The search was interrupted."] * bool(job.report.get("interrupted"))
    return errors or job.error.splitlines()


def _gaps(job: Job) -> list[tuple[str, list[int]]]:
    places = sorted(site.rpartition(":") for site in job.missed)
    by_file = itertools.groupby(places, key=lambda place: place[0])
    return [(file, sorted(int(place[2]) for place in own)) for file, own in by_file]


def _notes(report: Document) -> list[str]:
    notes = [f"not checked: {blind}" for blind in report.get("unchecked", ())]
    if missed := report.get("never_reached"):
        notes.append(f"never reached: {', '.join(missed)}")
    if code := report.get("code"):
        notes.append(reach_words(code))
    return [*notes, *report.get("warnings", ())]


def _finding(finding: Document, job: Job) -> list[str]:
    replay = _replay(finding, job)
    blocks = [f"#### {_title(finding, job)}"]
    if guilty := _guilty(finding):
        blocks += [guilty_sentence(guilty)]
        blocks += [_fenced(diff_lines(hunk.diff), "diff") for hunk in guilty.hunks[:MOST_HUNKS]]
    return [*blocks, _fenced(_account(finding)), _fenced(replay)]


def _site(finding: Document) -> str:
    """The first suspect, which with a base is the guilty hunk."""
    return str([*finding.get("suspects", ()), finding][0]["site"] or "")


def _guilty(finding: Document) -> Guilty | None:
    return msgspec.convert(finding["guilty"], Guilty) if finding.get("guilty") else None


def _guilt(finding: Document) -> list[str]:
    """For an annotation, which stands beside the first hunk."""
    guilty = _guilty(finding)
    first = [line for hunk in guilty.hunks[:1] for line in diff_lines(hunk.diff)] if guilty else []
    return [guilty_sentence(guilty), *first[:MOST_SHOWN]] if guilty else []


def _cause(finding: Document) -> str:
    forms = {"name": "{}:", "kind": "{}", "pool": "({})", "station": "at {}", "function": "in {}"}
    return " ".join(form.format(finding[key]) for key, form in forms.items() if finding[key])


def _title(finding: Document, job: Job) -> str:
    file, _, line = _site(finding).rpartition(":")
    place = f", {_code(f'{job.paths.get(file, file)}:{line}')}" if file else ""
    return _code(_cause(finding)) + place


def _account(finding: Document) -> list[str]:
    why = finding["why"] and f"It counts because {finding['why']}."
    injected = "An injected event came first: clients alone may not cause this."
    wait = wait_lines(msgspec.convert(finding["wait"], Wait)) if finding.get("wait") else ()
    race = race_lines(msgspec.convert(finding["race"], Race)) if finding.get("race") else ()
    lines = (finding["message"], finding["note"], finding["about"], why)
    return [*filter(None, lines), *[injected] * finding["injected"], *wait, *race]


def _replay(finding: Document, job: Job) -> list[str]:
    words = [_local(word, job) for word in shlex.split(finding["replay"] or "")]
    return [shlex.join(words)] if words else []


def _local(path: str, job: Job) -> str:
    for folder, name in job.folders.items():
        if f"{path}/".startswith(f"{folder}/"):
            return name + path.removeprefix(folder)
    return path


def _line(words: str) -> str:
    line = visible(words)
    return line if len(line) <= MOST_CHARACTERS else f"{line[:MOST_CHARACTERS]}..."


def _code(words: str) -> str:
    line = _line(words)
    ticks, gap = markdown.ticks(line, 1), " " * ("`" in line)
    return f"{ticks}{gap}{line}{gap}{ticks}"


def _fenced(lines: Sequence[str], language: str = "") -> str:
    shown = [*map(_line, lines[:MOST_SHOWN]), *[_more(lines)] * (len(lines) > MOST_SHOWN)]
    body = "\n".join(shown)
    return body and markdown.fenced(language, body)


def _bullets(items: Sequence[str]) -> str:
    shown = [*items[:MOST_SHOWN], *[_more(items)] * (len(items) > MOST_SHOWN)]
    return "\n".join(f"- {item}" for item in shown)


def _more(items: Sequence[object]) -> str:
    return f"{len(items) - MOST_SHOWN:,} more are in report.json."


def _command(
    level: str, title: str, lines: Sequence[str], file: str | None = None, line: str = ""
) -> str:
    values = {"title": _line(f"slotsim: {title}"), **({"file": file, "line": line} if file else {})}
    properties = ",".join(f"{key}={_escaped(value, ':,')}" for key, value in values.items())
    return f"::{level} {properties}::" + _escaped("\n".join(map(_line, lines)))


def _escaped(words: str, also: str = "") -> str:
    return re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", words)
