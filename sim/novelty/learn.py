"""Make a `known` entry from a scenario that shows a fault."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from msgspec.structs import replace

from slotsim.backend.code import code_of
from slotsim.backend.edits import Edit
from slotsim.backend.protocol import Target
from slotsim.errors import SlotsimError
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import vary
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.traits import traits_of
from slotsim.sim.mutation import modules, patches
from slotsim.sim.novelty.known import Entry, KnownFault
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.results import leading
from slotsim.sim.search.campaign import Discovery
from slotsim.sim.search.plan import space_for
from slotsim.sim.search.shrink import shrink
from slotsim.sim.search.store import as_saved
from slotsim.sim.search.trials import states_of, try_each
from slotsim.sim.session import run_with
from slotsim.sim.workers.protocol import Workers

VARIATIONS = 300


def learn(
    workers: Workers, scenario: Scenario, draft: Entry, cure: Sequence[Edit] = ()
) -> KnownFault:
    """Shrink the scenario into a witness, and give the draft a test that the witness passes."""
    result = run_with(workers, scenario)
    if not result.findings:
        raise SlotsimError(f"it passes on {result.info.engine}, so it is no witness of a fault.")
    found = Discovery(finding=leading(result.findings)[0], scenario=scenario, result=result)
    if found.finding.station is None:
        raise SlotsimError(f"{found.finding.message}, and a witness has to run to its finding.")
    space = space_for(workers.features, Space())
    shrink(workers, found, space, Oracle().keeps)
    finding = found.finding
    entry = replace(draft, kind=finding.kind, pool=finding.pool or "none", cure=tuple(cure))
    if not cure:
        needs, during = _conditions(workers, found, space)
        keys = {"station": finding.station, "function": finding.function}
        entry = replace(entry, needs=needs, during=during, **keys)
    fault = KnownFault(entry, as_saved(found.scenario, workers.target, found.result, finding))
    if states_of(workers, [fault])[fault.name] != "present":
        raise SlotsimError(
            "the witness still fails with that cure. A cure has to fit this engine as it is, "
            "and change only the bodies of functions that exist."
            if cure
            else "nothing was found that tells this fault from others. Give a patch with --cure."
        )
    return fault


def cure_from(diff: str, name: str, target: Target) -> list[Edit]:
    """Each hunk of a patch as an edit, with its file's path cut to what the engine has."""
    root, edits = code_of(target).root, []
    for patch in patches.parse(diff, name):
        path = patches.path_of(patch)
        if path.endswith(".py") and not modules.is_test(path):
            parts = PurePosixPath(path).parts
            ends = ("/".join(parts[start:]) for start in range(len(parts)))
            file = next((end for end in ends if (root / end).is_file()), path)
            for hunk in patch:
                sides = (hunk.source_lines(), hunk.target_lines())
                old, new = ("".join(line.value for line in side).strip() for side in sides)
                edits.append(Edit(file=file, old=old, new=new))
    if not edits:
        raise SlotsimError(f"{name} changes no Python file of the engine.")
    return edits


def _conditions(
    workers: Workers, found: Discovery, space: Space
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What every variation that still shows it has: in the run, and in its last step."""
    varied = [vary(seeded(0, number), space, found.scenario) for number in range(VARIATIONS)]
    # The model is the one setting that a variation keeps, so the others are tried apart.
    varied += [
        replace(found.scenario, sim=replace(found.scenario.sim, model=model))
        for model in ("mamba", "swa", "full")
    ]
    words = {
        each for each in traits_of(found.scenario) if "=" not in each or each.startswith("model=")
    }
    needs = words.union(found.result.reached)
    during = set(found.result.reached_last)
    for scenario, trial in zip(varied, try_each(workers, varied), strict=True):
        if trial.result and Oracle().keeps(found, scenario, trial.result):
            needs &= traits_of(scenario) | trial.result.reached.keys()
            during &= set(trial.result.reached_last)
    return tuple(sorted(needs - during)), tuple(sorted(during))
