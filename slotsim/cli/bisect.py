"""`slotsim bisect`."""

import functools
from typing import Annotated

import typer

from slotsim.backend import registry
from slotsim.backend.releases import is_release
from slotsim.cli import options
from slotsim.cli.forms import Forms
from slotsim.errors import SlotsimError, suggest
from slotsim.reports.bisect import bisect_cases, bisect_json, show_bisect
from slotsim.reports.html import bisect_page
from slotsim.scenarios.reader import read_one
from slotsim.scenarios.writer import with_settings
from slotsim.sim.bisect import oldest_first, try_releases


def command(
    scenario: Annotated[str, typer.Argument(metavar="SCENARIO", help="A file or a specimen.")],
    releases: Annotated[
        str | None,
        options.option("--releases", "A,B,...", "Default: every release that is tested."),
    ] = None,
    backend: options.Backend = None,
    device: options.Device = None,
    check: options.Check = None,
    plugins: options.Plugins = None,
    assignments: options.Settings = None,
    as_json: options.Json = False,
    junit: options.Junit = None,
    html: options.Html = None,
) -> None:
    """Show which published releases of an engine fail a scenario."""
    record = registry.record_named(backend or registry.DEFAULT)
    if not record.releases:
        raise SlotsimError(f"bisect compares releases, so --backend {backend} cannot apply.")
    names = (releases or "").replace(",", " ").split() or list(record.releases)
    for name in names:
        if not is_release(name):
            advice = suggest(name, record.releases)
            raise SlotsimError(f"--releases: {name!r} is not a release. {advice}")
    source = options.safe(read_one(scenario))
    changed = with_settings(source.scenario, options.settings_from(assignments))
    base = options.target_from(
        changed.replay, backend=record.name, device=device, check=check, plugins=plugins
    )
    options.check_outputs(junit, html, inputs=[source.name])
    tried = []
    for release in try_releases(changed, base, oldest_first(names)):
        options.note(f"{release.name}: {release.outcome}")
        tried.append(release)
    if not any(release.result for release in tried):
        raise SlotsimError(f"no release can run {source.name}: {tried[-1].why_unsupported}")
    page = functools.partial(bisect_page, source.name)
    forms = Forms("bisect", show_bisect, bisect_json, bisect_cases, page)
    forms.publish(tried, as_json=as_json, junit=junit, html=html)
    raise typer.Exit(1 if any(release.outcome == "fail" for release in tried) else 0)
