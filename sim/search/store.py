"""Save findings as scenario files."""

import hashlib
from pathlib import Path

from msgspec.structs import replace

from slotsim.backend import targets
from slotsim.backend.protocol import Target
from slotsim.errors import SlotsimError
from slotsim.files import write_text
from slotsim.scenarios.scenario import Expect, Scenario
from slotsim.scenarios.writer import dumps
from slotsim.sim.results import Finding, Result
from slotsim.sim.search.campaign import Discovery


def as_saved(scenario: Scenario, target: Target, result: Result, finding: Finding) -> Scenario:
    """The scenario with its whole effective configuration, where it failed, and what it showed."""
    where = f" at {finding.station}" if finding.station else ""
    where += f" in {finding.function}" if finding.function else ""
    return replace(
        scenario,
        title=scenario.title or f"{finding.pool or ''} {finding.kind}{where}".strip(),
        config=dict(result.info.config) or scenario.config,
        replay=targets.replay_table(target),
        expect=Expect(kind=finding.kind, pool=finding.pool, station=finding.station),
    )


def save_scenario(scenario: Scenario, folder: Path, earlier_path: str | None = None) -> str:
    """Write it in `folder`, under the name that it had earlier, or else a short id of its own."""
    text = dumps(scenario)
    short_id = hashlib.blake2b(text.encode(), digest_size=4).hexdigest()
    # Only the name is kept, since a campaign's folder may have moved before it resumes.
    path = folder / (Path(earlier_path).name if earlier_path else f"{short_id}.toml")
    write_text(path, text)
    return str(path)


def save_discovery(
    discovery: Discovery, target: Target, out: Path, *, folder: str = "findings"
) -> Scenario:
    """Write its scenario, over the larger one that it had before. Gives what is to be written.

    A full disk must not lose a finding, so the discovery then only notes the cause.
    """
    saved = as_saved(discovery.scenario, target, discovery.result, discovery.finding)
    try:
        discovery.path = save_scenario(saved, out / folder, discovery.path)
        discovery.why_unsaved = ""
    except SlotsimError as error:
        discovery.path, discovery.why_unsaved = None, str(error)
    return saved
