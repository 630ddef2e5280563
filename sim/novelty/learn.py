"""Make a `known` entry from a scenario that shows a fault."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from msgspec.structs import replace
from unidiff.patch import Hunk

from slotsim.backend.code import code_of
from slotsim.backend.edits import Edit, places_of
from slotsim.backend.protocol import Target
from slotsim.errors import ScenarioError, SlotsimError
from slotsim.files import read_text
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import vary
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.traits import traits_of, without
from slotsim.sim.dispatch import run_with
from slotsim.sim.mutation import diffs, modules
from slotsim.sim.novelty.known import Entry, KnownFault
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.results import leading
from slotsim.sim.search.campaign import Discovery
from slotsim.sim.search.plan import space_for
from slotsim.sim.search.shrink import shrink
from slotsim.sim.search.store import as_saved
from slotsim.sim.search.trials import states_of, try_each
from slotsim.sim.workers.protocol import Workers

VARIATIONS = 300


def learn(
    workers: Workers,
    scenario: Scenario,
    draft: Entry,
    *,
    cure: Sequence[Edit] = (),
    listed: Sequence[KnownFault] = (),
) -> KnownFault:
    """Shrink the scenario into a witness, and give the draft a test that the witness passes."""
    result = run_with(workers, scenario, listed)
    if not result.findings:
        raise ScenarioError(f"it passes on {result.info.engine}, so it is no witness of a fault.")
    found = Discovery(finding=leading(result.findings)[0], scenario=scenario, result=result)
    if found.finding.station is None:
        raise ScenarioError(f"{found.finding.message}, and a witness has to run to its finding.")
    if name := found.finding.name:
        raise ScenarioError(f"this is the known fault {name}. To replace that entry, delete it.")
    space = space_for(workers, Space())
    finding = found.finding
    entry = replace(draft, kind=finding.kind, pool=finding.pool or "none", cure=tuple(cure))
    if cure:
        # Each smaller scenario has to be cured too, or shrinking could end at a look-alike.
        whole = _checked(workers, KnownFault(entry, scenario))
        found.finding = replace(finding, name=entry.name)
        shrink(workers, found, space, Oracle().keeps, faults=[whole])
    else:
        shrink(workers, found, space, Oracle().keeps)
        needs, during = _conditions(workers, found, space)
        keys = {"station": finding.station, "function": finding.function}
        entry = replace(entry, needs=needs, during=during, **keys)
    witness = as_saved(found.scenario, workers.target, found.result, found.finding)
    entry = replace(entry, reason=entry.reason or witness.title)
    return _checked(workers, KnownFault(entry, witness))


def _checked(workers: Workers, fault: KnownFault) -> KnownFault:
    entry = fault.entry
    is_told = entry.has_test or entry.function
    if not is_told or states_of(workers, [fault])[fault.name] != "present":
        raise SlotsimError(
            "the scenario still fails with that cure. A cure has to fit this engine as it is, "
            "and change only the bodies of functions that exist."
            if entry.cure
            else "nothing was found that tells this fault from others. Give a patch with --cure."
        )
    return fault


def cure_from(diff: str, name: str, target: Target) -> list[Edit]:
    """Each hunk of a patch as an edit, with its file's path cut to what the engine has."""
    root, edits = code_of(target).root, []
    for patch in diffs.parse(diff, name):
        path = diffs.path_of(patch).strip()
        if path.endswith(".py") and not modules.is_test(path):
            parts = PurePosixPath(path).parts
            ends = ("/".join(parts[start:]) for start in range(len(parts)))
            file = next((end for end in ends if (root / end).is_file()), None)
            if file is None:
                raise SlotsimError(f"{name} changes {path}, which is not in {root}.")
            for hunk in patch:
                if (edit := _edit_from(hunk, file, read_text(root / file))) is None:
                    raise SlotsimError(
                        f"{name} does not fit {file} at line {hunk.source_start}. Save the cure "
                        "with `git diff`, and take it out of the checkout again."
                    )
                edits.append(edit)
    if not edits:
        raise SlotsimError(f"{name} changes no Python file of the engine.")
    return edits


def _edit_from(hunk: Hunk, file: str, text: str) -> Edit | None:
    """With the least context that places it, so that it outlives edits to the lines beside it."""
    lines = [line for line in hunk if line.is_added or line.is_removed or line.is_context]
    changed = [index for index, line in enumerate(lines) if not line.is_context]
    for context in range(2 * len(lines)) if changed else ():
        near = lines[max(changed[0] - (context + 1) // 2, 0) : changed[-1] + 1 + context // 2]
        old = "".join(line.value for line in near if not line.is_added).lstrip("\n")
        new = "".join(line.value for line in near if not line.is_removed).lstrip("\n")
        # An edit keeps the indentation of its first line.
        is_level = len(old) - len(old.lstrip()) == len(new) - len(new.lstrip())
        if old.strip() and new.strip() and is_level and len(places_of(old, text)) == 1:
            return Edit(file=file, old=old.strip(), new=new.strip())
    return None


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
        each
        for each in traits_of(found.scenario, space.geometry)
        if "=" not in each or each.startswith("model=")
    }
    needs = words.union(found.result.reached)
    during = set(found.result.reached_last)
    for scenario, trial in zip(varied, try_each(workers, varied), strict=True):
        if trial.result and Oracle().keeps(found, scenario, trial.result):
            needs &= traits_of(scenario, space.geometry) | trial.result.reached.keys()
            during &= set(trial.result.reached_last)
    # Every variation has a pool's sizes, but the fault may show at any other too.
    # They go one after another, since either of two keys may switch the same feature on.
    plainest = found.scenario
    for key in sorted(each for each in needs & words if "=" not in each):
        scenario = without(plainest, key, space.geometry)
        (trial,) = try_each(workers, [scenario])
        if trial.result and Oracle().keeps(found, scenario, trial.result):
            needs.remove(key)
            plainest = scenario
    return tuple(sorted(needs - during)), tuple(sorted(during))
