"""`slotsim confirm`."""

import sys
import urllib.parse
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from slotsim.backend import registry
from slotsim.backend.protocol import Target
from slotsim.cli.shared import flags
from slotsim.cli.shared.engine_flags import EngineFlags
from slotsim.cli.shared.inputs import Assignments, OneScenario, read_scenario, settings_from
from slotsim.cli.shared.outputs import Outputs
from slotsim.cli.shared.publish import Forms, publish
from slotsim.errors import SlotsimError
from slotsim.files import check_writable, read_text, write_text
from slotsim.reports.console import console, note, text
from slotsim.scenarios.scenario import Replay, Scenario

if TYPE_CHECKING:
    from slotsim.sim.confirm.records import Confirmation

# The client's imports are inside the functions: `requests` would slow every other command's start.


@flags.command(without=("device", "fault", "check", "plugins", "junit", "html", "pytest"))
def command(
    scenario: OneScenario,
    *,
    engine: EngineFlags,
    url: Annotated[
        str | None, flags.text_option("--url", "URL", "Use your own server, and boot none.")
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="With --url: go on, though it may kill that server.")
    ] = False,
    export: Annotated[
        Path | None, flags.path_option("--export", "DIR", "Write a bug report and its script here.")
    ] = None,
    assignments: Assignments = None,
    outputs: Outputs,
) -> None:
    """Show a finding on a whole server: as a crash, wrong tokens or a request with no answer.

    --engine boots one on this CPU, --url uses yours, and --export alone needs none.
    Exit 1 if it shows, and 0 if not.
    """
    from slotsim.reports.confirm import confirmation_json, show_confirmation
    from slotsim.sim.confirm import servers

    source = read_scenario(scenario, settings_from(assignments))
    target = _target(engine, source.scenario.replay, needs_boot=url is None and export is None)
    if export is not None:
        _check_folder(export)
    if url is not None:
        _check_url(url)
        warning = f"A confirmed crash will kill the server at {url}, and its cache will be emptied."
        console(sys.stderr).print(text(warning, "bold yellow"))
    confirmation = servers.prepare(source, target, blames=export is not None)
    if confirmation.finding is None and _is_from_a_checkout(engine, source.scenario):
        advice = (
            f"{source.name} names no release, and slotsim finds nothing in it on "
            f"{confirmation.engine}. If it was found in a checkout, add --engine PATH."
        )
        if export is not None and url is None:
            raise SlotsimError(advice)
        note(advice)
    errors: list[str] = []
    try:
        if url is not None:
            _get_consent(confirmation, yes)
            confirmation = servers.at_url(confirmation, url, note)
        elif export is None or engine.choice.engine:
            confirmation = servers.on_this_cpu(confirmation, note)
    except servers.Unbootable as error:
        if export is None:
            advice = "Use --export DIR for a script and a launch command, or --url with a GPU."
            raise SlotsimError(f"{error} {advice}") from None
        note(str(error))
    except SlotsimError as error:
        if export is None:
            raise
        errors.append(str(error))
    if export is not None:
        confirmation = _export(confirmation, export)
    forms = Forms("confirm", show_confirmation, confirmation_json)
    publish(forms, confirmation, outputs, 2 if errors else int(confirmation.is_confirmed), errors)


def _target(engine: EngineFlags, replay: Replay, *, needs_boot: bool) -> Target:
    """The version that is booted, and that slotsim rehearses on."""
    target = engine.target(replace(replay, device=None, check=None))
    if not (needs_boot or engine.choice.engine or target.engine):
        is_named = engine.choice.backend or target.backend not in registry.BUILT_IN
        record = registry.record_named(target.backend if is_named else registry.DEFAULT)
        newest = record.releases[-1] if record.releases else None
        return Target(backend=record.name, engine=newest)
    return replace(target, device="cpu")


def _is_from_a_checkout(engine: EngineFlags, scenario: Scenario) -> bool:
    """A saved finding cannot name a path, so without the flag another version is tried."""
    replay = scenario.replay
    is_saved = scenario.expect is not None and replay.backend not in (None, *registry.BUILT_IN)
    return is_saved and not (replay.engine or engine.choice.engine)


def _check_url(url: str) -> None:
    try:
        parts = urllib.parse.urlsplit(url)
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address or parts.query or parts.fragment or "@" in parts.netloc:
        raise SlotsimError(
            "--url takes a server's address, such as http://127.0.0.1:30000, with no password "
            "and no query."
        )


def _get_consent(confirmation: "Confirmation", yes: bool) -> None:
    from slotsim.reports.confirm import show_launch

    console(sys.stderr).print(show_launch(confirmation.case.launch))
    if not (yes or sys.stdin.isatty()):
        raise SlotsimError("there is no terminal to ask. Add --yes if that server may be killed.")
    if not (yes or typer.confirm("Go on?", err=True)):
        raise SlotsimError("nothing was sent to the server.")


def _check_folder(folder: Path) -> None:
    from slotsim.reports.bug_report import FILES, MARK

    for path in (folder / name for name in FILES):
        check_writable(path)
        if path.exists() and MARK not in read_text(path, errors="replace"):
            raise SlotsimError(f"{path} exists, and slotsim did not write it. Name another folder.")


def _export(confirmation: "Confirmation", folder: Path) -> "Confirmation":
    from slotsim.reports.bug_report import exported_files

    files = {folder / name: content for name, content in exported_files(confirmation).items()}
    for path, content in files.items():
        write_text(path, content)
    return replace(confirmation, exported=tuple(map(str, files)))
