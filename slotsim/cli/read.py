"""`slotsim read`."""

from slotsim.backend import registry
from slotsim.cli.shared import flags
from slotsim.cli.shared.inputs import Boot, Log
from slotsim.cli.shared.outputs import Outputs
from slotsim.cli.shared.publish import Forms, publish
from slotsim.reports.html import reading_page
from slotsim.reports.reading import reading_cases, reading_json, show_reading
from slotsim.scenarios.logs import read_log

_FORMS = Forms("read", show_reading, reading_json, reading_cases, reading_page)


@flags.command(without=("pytest",))
def command(log: Log, *, boot: Boot = None, outputs: Outputs) -> None:
    """Say what a server's log says is wrong: which pool, which way and by how much."""
    outputs.check(inputs=[log])
    reading = read_log(log, registry.dialects(), boot=boot)
    publish(_FORMS, reading, outputs, 1 if reading.boot.faulty else 0)
