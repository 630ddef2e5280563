"""Plant faults in the code of an engine's features, and count the runs until a search finds each.

    python benchmarks/features/planted.py benchmarks/features/models.toml [NAME ...]

A file may begin with `backend = "vllm"`, and has one table for each fault:

    [[fault]]
    name = "what-goes-wrong"
    feature = "dcp_size"
    engine = "1.0.1"             # the default is the newest
    held = { dcp_size = 2 }      # as --set; without it the search is the default one
    report = "sglang#39115"      # if this undoes a public fix
    scenario = "reports/a.toml"  # run this with and without the edits, in place of a search
    [[fault.edit]]
    file = "sglang/srt/managers/scheduler.py"
    old = "text that the file has once, however it is wrapped"
    new = "what replaces it"

A search passes over the listed faults. What it finds counts only if the same scenario is free of
that finding without the edits, or has only a listed fault there.
Nothing on disk is changed.
"""

import argparse
import sys
import tomllib
from pathlib import Path

from slotsim.backend.edits import places_of
from slotsim.backend.protocol import File, Target
from slotsim.backend.registry import record_named, record_of
from slotsim.backend.releases import locate
from slotsim.scenarios.reader import read_one
from slotsim.scenarios.writer import checked_settings, dumps
from slotsim.sim.dispatch import run_with
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.project import Project
from slotsim.sim.search.events import Found
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan, holding
from slotsim.sim.workers.local import LocalWorkers

sys.path.append(str(Path(__file__).parents[1]))
from processor_time import spent_s


def faults_in(path):
    document = tomllib.loads(Path(path).read_text())
    return [{"backend": document.get("backend", "sglang")} | each for each in document["fault"]]


def clean(fault):
    newest = record_named(fault["backend"]).releases[-1]
    return Target(backend=fault["backend"], engine=fault.get("engine", newest))


def planted(fault):
    target, texts = clean(fault), {}
    root = locate(record_of(target), target.engine)
    for edit in fault["edit"]:
        path = (root / edit["file"]).resolve()
        text = texts.get(path) or path.read_text()
        places = places_of(edit["old"], text)
        if len(places) != 1:
            sys.exit(f"{fault['name']}: {edit['file']} has its old text {len(places)} times.")
        texts[path] = text.replace(places[0][0], edit["new"].strip())
    files = tuple(File(str(path), text) for path, text in texts.items())
    return Target(backend=target.backend, engine=target.engine, files=files)


def timed(workers, plan, limit_s):
    """The campaign, and its processor time until the finding. Other load does not shorten it."""
    start_s, found_s = spent_s(), []

    def see(campaign, event):
        if isinstance(event, Found) and campaign.new:
            found_s.append(spent_s())
        elif limit_s and not found_s and campaign.runs % 16 == 0 and spent_s() - start_s > limit_s:
            raise KeyboardInterrupt  # The search then ends as for Ctrl-C.

    campaign = fuzz(workers, plan, see, Oracle(workers.target, Project(allow_known=True)))
    return campaign, min(found_s, default=spent_s()) - start_s


def searches(fault, workers, options):
    """For each seed: a label, and the scenario and the finding if there is one."""
    space = holding(checked_settings(fault.get("held", {})))
    for seed in options.seeds:
        plan = Plan(seed=seed, runs=options.runs, space=space, out=None, shrink=options.shrink)
        campaign, seconds = timed(workers, plan, options.seconds)
        if campaign.troubles:
            sys.exit(f"{fault['name']}: {campaign.troubles[0].message}")
        if campaign.new:
            found = campaign.new[0]
            yield (
                f"seed {seed}, run {found.run + 1}, {seconds:.1f} s",
                found.scenario,
                found.finding,
            )
        else:
            yield f"seed {seed}, {campaign.runs} runs, {seconds:.1f} s", None, None


def replay(fault, workers, folder):
    scenario = read_one(str(folder / fault["scenario"])).scenario
    findings = run_with(workers, scenario).findings
    yield fault["scenario"], scenario, findings[0] if findings else None


def verdict(scenario, finding, control):
    if finding is None:
        return "MISSED"
    words = f"{finding.kind} in {finding.pool or 'no pool'} at {finding.station}"
    usual = run_with(control, scenario, Oracle(control.target, Project()).faults).findings
    if any(each.kind == finding.kind and not each.name for each in usual):
        return f"NOT THE FAULT: {words} without the edits too"
    return f"found: {words}, {len(scenario.events)} events"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seconds", type=float, help="of processor time, as a further limit")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--shrink", action="store_true")
    parser.add_argument("--save", type=Path, help="a folder for the failing scenarios")
    options = parser.parse_args()
    faults = {fault["name"]: fault for fault in faults_in(options.file)}
    if unknown := set(options.names) - faults.keys():
        parser.error(f"there is no fault {min(unknown)}. There are {', '.join(faults)}.")
    controls, all_found = {}, True
    for name in options.names or faults:
        fault = faults[name]
        if clean(fault) not in controls:
            controls[clean(fault)] = LocalWorkers(clean(fault), 1)
        with LocalWorkers(planted(fault), options.workers) as workers:
            if "scenario" in fault:
                outcomes = replay(fault, workers, options.file.parent)
            else:
                outcomes = searches(fault, workers, options)
            for label, scenario, finding in outcomes:
                words = verdict(scenario, finding, controls[clean(fault)])
                print(f"{name} ({fault['feature']}), {label}: {words}", flush=True)
                all_found &= words.startswith("found")
                if finding and options.save:
                    options.save.mkdir(parents=True, exist_ok=True)
                    (options.save / f"{name}.toml").write_text(dumps(scenario))
    for control in controls.values():
        control.close()
    return 0 if all_found else 1


if __name__ == "__main__":
    sys.exit(main())
