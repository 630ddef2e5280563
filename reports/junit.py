"""Results as JUnit XML, for CI servers."""

from collections.abc import Sequence
from xml.etree import ElementTree

from msgspec import Struct

from slotsim.reports.console import visible


class Case(Struct, frozen=True):
    name: str
    seconds: float = 0.0
    failure: str | None = None
    """The whole report, whose first line is the message."""
    skipped: str | None = None
    tested: str = ""
    """The backend, engine, tree core and device."""
    error: str | None = None
    """Why slotsim could not run it."""


def junit_text(command: str, cases: Sequence[Case]) -> str:
    totals = {
        "tests": str(len(cases)),
        "failures": str(sum(case.failure is not None for case in cases)),
        "errors": str(sum(case.error is not None for case in cases)),
        "skipped": str(sum(case.skipped is not None for case in cases)),
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=f"slotsim {command}")
    for case in cases:
        names = {"classname": f"slotsim.{command}", "name": visible(case.name)}
        element = ElementTree.SubElement(suite, "testcase", names, time=f"{case.seconds:.3f}")
        if report := case.failure or case.error:
            # XML has no way to write most control characters.
            lines = [visible(line) for line in report.split("\n")]
            tag = "failure" if case.failure else "error"
            ElementTree.SubElement(element, tag, message=lines[0]).text = "\n".join(lines)
        elif case.skipped is not None:
            ElementTree.SubElement(element, "skipped", message=visible(case.skipped))
        if case.tested:
            ElementTree.SubElement(element, "system-out").text = visible(case.tested)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
