"""`slotsim bisect`."""

import functools
from typing import Annotated

import typer

from slotsim.backend.sglang.releases import RELEASES, is_release
from slotsim.cli import options
from slotsim.cli.forms import Forms
from slotsim.errors import SlotsimError, suggest
from slotsim.reports.bisect import bisect_cases, bisect_json, show_bisect
from slotsim.reports.html import bisect_page
from slotsim.scenarios.reader import read_one
from slotsim.scenarios.writer import parse_settings, with_settings
from slotsim.sim.bisect import oldest_first, try_releases


def command(
    scenario: Annotated[str, typer.Argument(metavar="SCENARIO", help="A file or a specimen.")],
    releases: Annotated[
        str | None,
        options.option("--releases", "A,B,...", f"Default: {RELEASES[0]} to {RELEASES[-1]}."),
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
    """Show which published SGLang releases fail a scenario."""
    if backend not in (None, "sglang"):
        raise SlotsimError(f"bisect compares SGLang releases, so --backend {backend} cannot apply.")
    names = (releases or "").replace(",", " ").split() or list(RELEASES)
    for name in names:
        if not is_release(name):
            raise SlotsimError(f"--releases: {name!r} is not a release. {suggest(name, RELEASES)}")
    source = read_one(scenario)
    changed = with_settings(source.scenario, parse_settings(assignments or ()))
    base = options.target_from(
        changed.replay, backend="sglang", device=device, check=check, plugins=plugins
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
