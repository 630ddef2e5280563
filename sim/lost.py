"""What a hang or a death says about the engine."""

from slotsim.backend import registry, targets
from slotsim.backend.protocol import Info, Target
from slotsim.errors import SlotsimError
from slotsim.scenarios.events import Injection
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.results import Finding, Result
from slotsim.sim.workers.protocol import Lost


def result_of(value: Result | Lost, target: Target, scenario: Scenario) -> Result:
    """A lost process as a finding, unless it was lost in our own code."""
    if isinstance(value, Result):
        return value
    record = registry.record_of(target)
    engine = f"{record.package or 'backend/builtin'}/"
    adapter = f"backend/{record.name}/"
    files = [each.file for each in value.frames if each.file.startswith((adapter, engine))]
    frames = tuple(frame for frame in value.frames if frame.file.startswith(engine))
    if value.reason == "died" and files and files[-1].startswith(adapter):
        raise SlotsimError(f"a worker died in slotsim's own code, at {value.frames[-1]}.")
    finding = Finding(
        kind="stall" if value.reason == "hung" else "crash",
        message=f"the engine's process {value.reason}",
        site=str(frames[-1]) if frames else None,
        # A hang is caught at any line of its loop, so the function is no part of its cause.
        function=frames[-1].function if frames and value.reason == "died" else None,
        frames=frames,
        # Its steps are lost, so any injection in the scenario may have come first.
        injected=any(isinstance(event, Injection) for event in scenario.events),
    )
    info = _info_without_engine(target, scenario)
    return Result(findings=(finding,), steps=0, seconds=0.0, digest="", info=info)


def _info_without_engine(target: Target, scenario: Scenario) -> Info:
    complete = registry.record_of(target).geometry.complete
    return Info(
        backend=target.backend,
        engine=targets.title_of(target),
        tree_core=scenario.sim.tree_core,
        device=target.device,
        config=scenario.config
        if ":" in target.backend
        else complete(scenario.sim, scenario.config),
    )
