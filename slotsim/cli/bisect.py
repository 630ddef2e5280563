"""`slotsim bisect`."""

import dataclasses
from typing import Annotated

from slotsim.backend import registry
from slotsim.backend.releases import release_named
from slotsim.backend.variables import variable
from slotsim.cli.shared import flags
from slotsim.cli.shared.engine_flags import EngineFlags
from slotsim.cli.shared.inputs import Assignments, OneScenario, read_scenario, settings_from
from slotsim.cli.shared.outputs import Outputs
from slotsim.cli.shared.publish import Forms, publish
from slotsim.errors import SlotsimError, suggest
from slotsim.reports.bisect import bisect_cases, bisect_json, bisect_regressions, show_bisect
from slotsim.reports.console import note
from slotsim.reports.html import bisect_page
from slotsim.sim.bisect import oldest_first, try_releases
from slotsim.sim.ran import Release


@flags.command(without=("engine", "fault"))
def command(
    scenario: OneScenario,
    *,
    releases: Annotated[
        str | None,
        flags.text_option("--releases", "A,B,...", "Default: every release that is tested."),
    ] = None,
    engine: EngineFlags,
    assignments: Assignments = None,
    outputs: Outputs,
) -> None:
    """Show which published releases of an engine fail a scenario."""
    source = read_scenario(scenario, settings_from(assignments))
    # A finding says where it was made, and that may be an engine without releases.
    made_on = source.scenario.replay.backend
    own = (each.name for each in registry.records() if each.releases and each.name == made_on)
    backend = engine.backend or variable("backend") or next(own, registry.DEFAULT)
    record = registry.record_named(backend)
    if not record.releases:
        raise SlotsimError(f"bisect compares releases, so --backend {record.name} cannot apply.")
    names = []
    for typed in (releases or "").replace(",", " ").split() or record.releases:
        if (name := release_named(typed)) is None:
            advice = suggest(typed, record.releases)
            raise SlotsimError(f"--releases: {typed!r} is not a release. {advice}")
        names.append(name)
    on_one = dataclasses.replace(engine, backend=record.name, engine=names[0])
    target = on_one.target(source.scenario.replay)
    outputs.check(inputs=[source.name])
    tried = []
    for release in try_releases(source.scenario, target, oldest_first(names)):
        note(f"{release.name}: {release.outcome}")
        tried.append(release)
    errors = [f"{each.name}: {each.why_not_run}" for each in tried if each.is_error]
    if not any(release.result for release in tried):
        why = errors[-1] if errors else tried[-1].why_not_run
        raise SlotsimError(f"no release can run {source.name}: {why}")
    forms: Forms[list[Release]] = Forms(
        "bisect",
        show_bisect,
        bisect_json,
        bisect_cases,
        lambda tried: bisect_page(source.name, tried),
        lambda tried: bisect_regressions(source, tried),
    )
    failed = any(release.outcome == "fail" for release in tried)
    publish(forms, tried, outputs, 2 if errors else 1 if failed else 0, errors)
