"""`repro`, `known add` and `mutate` on real bugs of vLLM."""

import pytest
from logs.log_samples import read
from msgspec.structs import replace
from vllm_jobs import real_fix_of_vllm
from vllm_jobs.vllm_samples import fatal

import slotsim
from slotsim.backend.protocol import File, Target
from slotsim.backend.releases import locate
from slotsim.backend.vllm.record import RECORD
from slotsim.invariants.step import Raised, Site
from slotsim.scenarios.generate.scenarios import fitted
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.reader import specimen_names
from slotsim.scenarios.settings import Sim
from slotsim.scenarios.validate import scenario_from
from slotsim.sim.novelty import learn
from slotsim.sim.novelty.known import Entry, published_faults
from slotsim.sim.repro.symptom import resembles
from slotsim.sim.workers.local import LocalWorkers


@pytest.mark.vllm
@pytest.mark.slow
def test_vllm_s_own_crash_log_is_reproduced_on_the_release_that_it_names(cli, tmp_path):
    """The fault is no specimen, since `repro` would try that first."""
    log, witness = tmp_path / "server.log", RECORD.faults.with_name("padded-decode-cut.toml")
    done = cli("run", witness, "--engine=0.35.0", "--json", env={"SLOTSIM_ENGINE_LOG": str(log)})
    report = cli("repro", log, "--runs", 400, "--json").json
    finding = report["findings"][0]
    assert finding["kind"] == "crash" and finding["confirmed"]
    assert finding["site"] == done.json["findings"][0]["site"]
    assert slotsim.load(tmp_path / finding["scenario"]).replay.engine == "0.35.0"


@pytest.mark.vllm
@pytest.mark.slow
def test_a_fault_can_be_listed_although_every_scenario_sets_the_pool_s_size(monkeypatch):
    monkeypatch.setattr(learn, "VARIATIONS", 5)
    path = (locate(RECORD, "0.35.0") / "vllm/v1/core/block_pool.py").resolve()
    leaky = File(str(path), path.read_text().replace("block.ref_cnt -= 1", "pass"))
    events = [{"do": "submit", "id": "a", "prompt": "7*9", "generate": 1}]
    scenario = scenario_from({"events": events, "config": {"num_gpu_blocks_override": 9}})
    with LocalWorkers(Target(backend="vllm", engine="0.35.0", files=(leaky,)), 1) as workers:
        entry = learn.learn(workers, scenario, Entry(kind="leak", name="a", witness="w.toml")).entry
    assert entry.function and "num_gpu_blocks_override" not in entry.needs


def test_a_held_argument_takes_the_place_of_a_specimens_other_name_for_it():
    config = {"max_mamba_cache_size": 9, "page_size": 8, "max_running_requests": 2}
    specimen = replace(slotsim.load("refusal-leak"), config=config)
    held = {"num_gpu_blocks_override": 40, "block_size": 4}
    space = Space(geometry=RECORD.geometry, held=held, keys=frozenset({*config, *held}))
    assert fitted(replace(specimen, sim=Sim(), events=specimen.events[:1]), space).config == {
        "max_running_requests": 2,
        **held,
    }
    config = {"max_mamba_cache_size": 9, "num_gpu_blocks_override": 40}
    assert [*RECORD.geometry.displaced(config, {"max_total_tokens": 64})] == [
        "num_gpu_blocks_override"
    ]


def test_a_known_fault_is_loaded_and_offered_by_its_name():
    for target in (Target(backend="vllm"), Target(backend="sglang")):
        for fault in published_faults(target):
            assert slotsim.load(fault.name).events == fault.witness.events or (
                fault.name in specimen_names()
            )
    with pytest.raises(slotsim.SlotsimError, match="Did you mean 'preempted-after-scheduling'"):
        slotsim.load("gone/known/preempted-after-scheduling.toml")


def test_another_assertion_of_the_same_function_is_another_symptom(tmp_path):
    file = "v1/core/sched/scheduler.py"
    logged = read(fatal(file, "schedule", "assert tokens > 0", "AssertionError")).boot.symptom
    (source := tmp_path / "vllm" / file).parent.mkdir(parents=True)
    source.write_text("assert tokens > 0\nassert budget >= 0\n")
    any_finding = slotsim.run("refusal-leak").findings[0]
    same, other = (
        replace(any_finding, raised=Raised("AssertionError", ""), frames=(site,))
        for site in (Site(f"vllm/{file}", at, "schedule") for at in (1, 2))
    )
    assert resembles(logged, same, folder=tmp_path)
    assert not resembles(logged, other, folder=tmp_path)


@pytest.mark.vllm
@pytest.mark.slow
def test_a_real_fix_goes_through_mutate(cli):
    flags = ("--engine", real_fix_of_vllm.RELEASE, "--diff=-", "--hunt=0", "--shard=5/8", "--json")
    report = cli("mutate", "spent-states-kept", *flags, input=real_fix_of_vllm.diff()).json
    assert (report["control"], report["reverted"]) == ("pass", "fail")
    kinds = {each["change"]: [one["kind"] for one in each["by"]] for each in report["mutants"]}
    assert kinds["drop: freed.append(blocks[i])"] == ["leak"]
    assert kinds["never: self.mamba_cache_mode != 'align'"] == []
