"""Keep a campaign's state in its folder, so that the same command goes on where it stopped."""

import contextlib
import hashlib
import importlib.util
import os
import time
from pathlib import Path

import msgspec

from slotsim.backend import registry
from slotsim.backend.code import code_of
from slotsim.backend.protocol import Target
from slotsim.backend.releases import is_release
from slotsim.backend.sites import is_library
from slotsim.errors import SlotsimError
from slotsim.files import read_text, write_text
from slotsim.scenarios.generate.space import Space
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.events import Events, RunEnded
from slotsim.sim.search.interrupts import uninterrupted
from slotsim.sim.search.kept import read_kept, write_kept
from slotsim.sim.search.opening import open_with
from slotsim.sim.search.plan import Plan
from slotsim.sim.workers.protocol import Workers

CHECKPOINT_S = 10


class StateFile:
    def __init__(self, out: Path, target: Target, plan: Plan, rules: object) -> None:
        """One file for each campaign. Other code, settings or `rules` make another campaign."""
        settings = plan.space.held, plan.space.absent
        identity = (target, plan.seed, plan.shard, plan.with_corpus, settings, rules)
        encoded = msgspec.json.encode(identity, order="deterministic")
        hashed = hashlib.blake2b(encoded, digest_size=6)
        for file in _sources(target):
            hashed.update(file.read_bytes())
        self._out, self._path = out, out / "campaigns" / f"state-{hashed.hexdigest()}.json"

    def resume(self, fresh: Campaign, workers: Workers, space: Space) -> Campaign:
        """The saved campaign, or else the fresh one, to open with what others have kept here."""
        if not self._path.exists():
            open_with(fresh.corpus, read_kept(self._out), workers, space)
            return fresh
        try:
            saved = msgspec.json.decode(read_text(self._path, limit_bytes=1 << 30), type=Campaign)
        except msgspec.MsgspecError as error:
            raise SlotsimError(
                f"{self._path} is damaged ({error}). Delete it to start afresh."
            ) from None
        saved.resumed_runs, saved.interrupted = saved.runs, False
        return saved

    def checkpointing(self, events: Events, campaign: Campaign) -> Events:
        """Save it every few seconds, and when the events end for any reason."""
        saved = time.monotonic()
        try:
            with contextlib.closing(events):
                for event in events:
                    yield event
                    if isinstance(event, RunEnded) and time.monotonic() - saved > CHECKPOINT_S:
                        saved = time.monotonic()
                        self._save(campaign)
        finally:
            self._save(campaign)

    def _save(self, campaign: Campaign) -> None:
        if not campaign.info:
            return
        campaign.why_unsaved = ""
        try:
            with uninterrupted():
                write_text(self._path, msgspec.json.encode(campaign).decode())
                found = [discovery.scenario for discovery in campaign.new]
                write_kept(self._out, [*found, *campaign.corpus.scenarios])
        except SlotsimError as error:
            campaign.why_unsaved = str(error)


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
        own = [Path(name)] if name.endswith(".py") else _module_roots(name.partition(".")[0])
        roots += [each for root in own for each in (root, *_beside(root))]
    files = [
        file
        for root in roots
        for file in (root, *sorted(root.rglob("*.py")), *sorted(root.rglob("*.so")))
    ]
    return [file for file in files if file.is_file() and os.access(file, os.R_OK)]


def _beside(module: Path) -> list[Path]:
    """A user's adapter may import its engine from the modules and packages in the same folder."""
    if not module.exists() or is_library(str(module.resolve())):
        return []
    folder = module.parent
    packages = (each.parent for each in folder.glob("*/__init__.py"))
    return sorted([*folder.glob("*.py"), *folder.glob("*.so"), *packages])


def _module_roots(name: str) -> list[Path]:
    spec = importlib.util.find_spec(name)
    if spec is None:  # It is in the current folder, which only the workers have on their path.
        return [Path(name), Path(f"{name}.py")]
    return [Path(place) for place in spec.submodule_search_locations or [spec.origin or ""]]
