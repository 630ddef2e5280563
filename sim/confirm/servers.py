"""Prepare a scenario's case, and play it against a server of ours or of the user's."""

import os
import re
from collections.abc import Callable

from msgspec.structs import replace

from slotsim.backend import registry
from slotsim.backend.code import code_of
from slotsim.backend.edits import Edit, in_whole_lines
from slotsim.backend.live.client.judge import Judge
from slotsim.backend.live.client.wire import CannotTell
from slotsim.backend.live.process import Booted, booted, tail_of
from slotsim.backend.live.serving import Booter, Serving
from slotsim.backend.protocol import Target
from slotsim.backend.releases import is_release, locate
from slotsim.errors import SlotsimError, require_extra
from slotsim.files import read_text
from slotsim.scenarios.reader import Source, located
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.blame.jobs import blamed
from slotsim.sim.confirm.cases import case_of, check_sendable
from slotsim.sim.confirm.records import Confirmation, Played
from slotsim.sim.dispatch import run_on
from slotsim.sim.gate.base import side_of
from slotsim.sim.gate.comparison import Side
from slotsim.sim.novelty.known import published_faults
from slotsim.sim.workers.kept import workers_for

Say = Callable[[str], None]


class Unbootable(SlotsimError):
    """A CPU cannot run this server, though a GPU can."""


def serving_of(target: Target) -> Serving:
    record = registry.record_of(target)
    if record.serving is None:
        newest = registry.record_named(registry.DEFAULT).releases[-1]
        raise SlotsimError(
            f"the backend {record.name} has no server. Name an engine, as in --engine {newest}."
        )
    return record.serving()


def prepare(source: Source, target: Target, *, blames: bool = False) -> Confirmation:
    serving, faults = serving_of(target), published_faults(target)
    with located(source.name, source.text):
        check_sendable(source.scenario, serving)
        result = run_on(target, source.scenario, faults=faults)
        case = case_of(target, serving, source.scenario)
    if blames and result.findings and not result.findings[0].name:
        result = blamed(workers_for(target), source.scenario, result)
    finding = next(iter(result.findings), None)
    listed = next((each.entry for each in faults if finding and each.name == finding.name), None)
    return Confirmation(
        source=source,
        target=target,
        info=result.info,
        checkout=_checkout(target),
        finding=finding,
        releases=listed.releases if listed else (),
        cures=_fitting(listed.cure, target) if listed else (),
        wire=serving.wire,
        case=case,
    )


def _fitting(cures: tuple[Edit, ...], target: Target) -> tuple[Edit, ...]:
    folder = locate(registry.record_of(target), target.engine)
    files = {cure: folder / cure.file for cure in cures} if folder else {}
    texts = {cure: read_text(file) for cure, file in files.items() if file.is_file()}
    return tuple(filter(None, (in_whole_lines(cure, text) for cure, text in texts.items())))


def _checkout(target: Target) -> Side | None:
    """The installed engine is one too, if git tracks it."""
    if is_release(target.engine or ""):
        return None
    side = side_of(target.engine or "installed", code_of(target))
    return side if target.engine or side.commit else None


def booter_for(target: Target, scenario: Scenario) -> Booter:
    booter, title = serving_of(target).booter, registry.record_of(target).title
    if booter is None:
        raise Unbootable(f"slotsim cannot boot a {title} server on a CPU.")
    if obstacle := booter.obstacle(scenario):
        raise Unbootable(f"slotsim cannot boot {title} on a CPU with {obstacle}.")
    require_extra("confirm", "booting a server", *booter.modules(scenario))
    return booter


def on_this_cpu(prepared: Confirmation, say: Say) -> Confirmation:
    target, scenario = prepared.target, prepared.case.scenario
    booter = booter_for(target, scenario)
    say(f"booting {prepared.info.engine} on this CPU")
    with booted(booter, scenario, locate(registry.record_of(target), target.engine)) as server:
        return on_booted(prepared, booter, server, say)


def on_booted(prepared: Confirmation, booter: Booter, server: Booted, say: Say) -> Confirmation:
    """With the log, a death by our own stand-ins or by a signal is told from the engine's."""
    try:
        played = _play(prepared, server.url, server.key, say)
    except SlotsimError as error:
        booter.crash(server.log())
        raise SlotsimError(f"{error} The server's log ends:\n{tail_of(server.log())}") from None
    crash, verdict = booter.crash(server.log()), played.verdict
    symptoms = (verdict.symptom, verdict.other_symptom, verdict.control_symptom)
    if crash is None and any(each and each.kind == "dead-server" for each in symptoms):
        raise SlotsimError(
            "the server died, but not of an exception in its scheduler, so that confirms nothing. "
            f"Its log ends:\n{tail_of(server.log())}"
        )
    if verdict.symptom and prepared.finding is None:
        raise SlotsimError(
            f"{crash or verdict.symptom.text}, though slotsim finds nothing on this engine. "
            "That may come from slotsim's CPU kernels, so try --url."
        )
    raised = prepared.finding.raised if prepared.finding else None
    if verdict.symptom and raised and not re.match(rf"(\w+\.)*{raised.type}\b", crash or ""):
        verdict.symptom, verdict.other_symptom = None, verdict.symptom
    words = f"a whole {prepared.engine} server, on a CPU with a tiny random model"
    return replace(prepared, played=replace(played, server=words, crash=crash))


def at_url(prepared: Confirmation, url: str, say: Say) -> Confirmation:
    key = os.environ.get(prepared.wire.key_variable)
    return replace(prepared, played=_play(prepared, url, key, say))


def _play(prepared: Confirmation, url: str, key: str | None, say: Say) -> Played:
    try:
        wire = prepared.wire(url, key)
        verdict = Judge(wire, prepared.case.data(), say).verdict()
    except CannotTell as error:
        raise SlotsimError(f"cannot tell whether it shows: {error}") from None
    words = f"a running {registry.record_of(prepared.target).title} server"
    return Played(server=words, verdict=verdict, routes=tuple(sorted(wire.routes_used)))
