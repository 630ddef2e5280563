"""Save findings as scenario files, and a campaign's state so that it can resume."""

import hashlib
import importlib.util
from pathlib import Path

import msgspec
from msgspec.structs import replace

from slotsim.backend import registry, targets
from slotsim.backend.code import code_of
from slotsim.backend.protocol import Target
from slotsim.backend.releases import is_release
from slotsim.errors import SlotsimError
from slotsim.files import read_text, write_text
from slotsim.scenarios.scenario import Expect, Scenario
from slotsim.scenarios.writer import dumps
from slotsim.sim.results import Finding, Result
from slotsim.sim.search.campaign import Campaign, Discovery
from slotsim.sim.search.plan import Plan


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


def save_discovery(discovery: Discovery, target: Target, out: Path) -> Scenario:
    """Write its scenario, over the larger one that it had before. Gives what was written."""
    saved = as_saved(discovery.scenario, target, discovery.result, discovery.finding)
    discovery.path = save_scenario(saved, out / "findings", discovery.path)
    return saved


def state_path(out: Path, target: Target, plan: Plan, rules: object) -> Path:
    """One file for each campaign. Other code, settings or `rules` make another campaign."""
    identity = (target, plan.seed, plan.shard, plan.space.held, rules)
    hashed = hashlib.blake2b(msgspec.json.encode(identity, order="deterministic"), digest_size=6)
    for file in _sources(target):
        hashed.update(file.read_bytes())
    return out / "campaigns" / f"state-{hashed.hexdigest()}.json"


def load_state(path: Path) -> Campaign | None:
    if not path.exists():
        return None
    try:
        return msgspec.json.decode(read_text(path, limit_bytes=1 << 30), type=Campaign)
    except msgspec.MsgspecError as error:
        raise SlotsimError(f"{path} is damaged ({error}). Delete it to start afresh.") from None


def save_state(path: Path, campaign: Campaign) -> None:
    write_text(path, msgspec.json.encode(campaign).decode())


def _sources(target: Target) -> list[Path]:
    """The code that a campaign's results depend on. A published release never changes."""
    ours = Path(__file__).resolve().parents[2]
    roots = [ours / package for package in ("scenarios", "invariants", "backend", "sim")]
    names = [name.rpartition(":")[0] for name in (target.backend, *target.plugins) if ":" in name]
    record = registry.record_of(target)
    if record.package and not is_release(target.engine or ""):
        roots.append(code_of(target).root / record.package)
    if not record.load.__module__.startswith("slotsim."):
        names.append(record.load.__module__)
    for name in names:
        roots += [Path(name)] if name.endswith(".py") else _module_roots(name.partition(".")[0])
    files = [file for root in roots for file in (root, *sorted(root.rglob("*.py")))]
    return [file for file in files if file.is_file()]


def _module_roots(name: str) -> list[Path]:
    spec = importlib.util.find_spec(name)
    if spec is None:  # It is in the current folder, which only the workers have on their path.
        return [Path(name), Path(f"{name}.py")]
    return [Path(place) for place in spec.submodule_search_locations or [spec.origin or ""]]
