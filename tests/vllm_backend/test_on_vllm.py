"""vLLM 0.35.0 serves each kind of model and event, and refuses what it lacks."""

import pytest
from vllm_backend import cases
from vllm_backend.cases import scenario, served, submit, until

import slotsim
from slotsim.backend.edits import Edit
from slotsim.errors import ConfigRefused, Uncheckable, Unsupported
from slotsim.reports.findings import describe_engine
from slotsim.scenarios.validate import scenario_from
from slotsim.sim.novelty.known import published_faults
from slotsim.sim.novelty.witnesses import survey
from slotsim.tokens import continuation

pytestmark = pytest.mark.vllm

FOR_BOTH = """
events = [
  { do = "submit", id = "warm", prompt = "42*128", generate = 2, priority = 0 },
  { do = "finish", id = "warm" },
  { do = "submit", id = "hit", prompt = "42*128 43*90", generate = 12, priority = 0 },
  { do = "refuse", id = "hit" },
  { do = "submit", id = "twin", prompt = "42*128 44*20", generate = 30, n = 2, priority = 20 },
  { do = "decode", id = "twin" },
  { do = "retract" },
  { do = "submit", id = "stops", prompt = "999999*60", generate = 40, stop = [10], priority = 0 },
  { do = "pause" },
  { do = "wait", rounds = 2 },
  { do = "resume" },
  { do = "finish", id = "twin" },
  { do = "evict", pool = "kv", count = 64 },
  { do = "wait", rounds = 45 },
  { do = "flush" },
]

[config]
page_size = 16
max_total_tokens = 1024
max_running_requests = 3
chunked_prefill_size = 128
mamba_track_interval = 64
speculative_num_draft_tokens = 3
enable_priority_scheduling = true
"""


def clean(case):
    result = cases.run(case)
    assert result.findings == ()
    return result


def test_one_file_gives_the_same_tokens_as_on_another_engine():
    case = slotsim.loads(FOR_BOTH)
    result = slotsim.run(case, backend="vllm", engine="0.35.0")
    assert result.findings == result.skipped == ()
    assert result.outputs == slotsim.run(case).outputs
    assert {"prefix-hit", "refusal", "retraction", "pause", "flush"} <= result.reached.keys()


@pytest.mark.parametrize("model", ["full", "swa", "mamba", "swa+mamba", "mla", "mla+mamba"])
@pytest.mark.parametrize("method", ["ngram", "eagle"])
def test_each_model_speculates_and_hits_its_cache(model, method):
    events = (*served("a", "42*13", 11), submit("b", "42*13 43*6", 9))
    drafts = {"method": method, "num_speculative_tokens": 2}
    sim = {"accept": [2, 0, 1], "layer_ratio": 1 + (method == "eagle")}
    sizes = {
        "num_gpu_blocks_override": 64,
        "prefix_cache_retention_interval": 4 * (model not in ("full", "mla")),
    }
    result = clean(scenario(*events, model=model, sim=sim, speculative_config=drafts, **sizes))
    assert result.outputs["b"] == continuation([42] * 13 + [43] * 6, 9)
    assert {"prefix-hit", "draft-rejected"} <= result.reached.keys()


@pytest.mark.parametrize("connector", ["offloading", "simple"])
@pytest.mark.parametrize("model", ["full", "swa", "mamba"])
def test_a_prompt_comes_back_from_the_host(connector, model):
    result = clean(cases.returning(connector, model, load=30))
    assert {"write-through", "load-back"} <= result.reached.keys()


def test_the_host_takes_chunks_of_several_blocks():
    case = cases.returning("offloading")
    assert clean(slotsim.loads(slotsim.dumps(case) + "blocks_per_chunk = 2")).reached["load-back"]


RUNNING = (submit("a", "42*9", 12), until("decode", "a"))
RESUME = ({"do": "wait", "rounds": 4}, {"do": "resume"})


@pytest.mark.parametrize(
    ("events", "reached", "is_whole"),
    [
        ([{"do": "abort", "id": "a"}], {"abort-running"}, False),
        ([{"do": "abort", "id": "a", "in_forward": True}], {"abort-in-forward"}, False),
        ([{"do": "abort_all"}], {"abort-all"}, False),
        ([{"do": "flush", "preempt": True}], {"forced-reset", "retraction", "flush"}, True),
        ([{"do": "pause", "sleep": True}, *RESUME], {"sleep", "retraction", "pause"}, True),
        ([{"do": "pause", "running": "abort"}, *RESUME], {"pause"}, False),
        ([{"do": "pause", "running": "wait"}, *RESUME], {"pause"}, True),
        ([{"do": "pause", "mode": "in_place"}, *RESUME], {"pause"}, True),
    ],
    ids=lambda value: "+".join(sorted(value)) if isinstance(value, set) else "",
)
def test_an_operator_meets_a_running_request(events, reached, is_whole):
    result = clean(scenario(*RUNNING, *events, model="mamba"))
    assert reached <= result.reached.keys()
    assert ("retraction" in result.reached) == ("retraction" in reached)
    assert (len(result.outputs["a"]) == 12) == is_whole


def test_a_flush_is_declined_while_blocks_are_held():
    assert "flush" not in clean(scenario(*RUNNING, {"do": "flush"})).reached


def test_a_load_in_flight_outlives_its_aborted_request():
    events = [*served("a", "42*17"), {"do": "wait", "ms": 60}, {"do": "flush", "keep_host": True}]
    events += [submit("b", "42*18", 2), until("transfer", "b"), {"do": "abort", "id": "b"}]
    sim = {"connector": "offloading", "latency_ms": {"load": 50}}
    assert clean(scenario(*events, sim=sim)).reached["abort-in-flight"]


@pytest.mark.parametrize(
    ("switch", "first"),
    [({"scheduling_policy": "priority"}, "one"), ({"enable_priority_scheduling": True}, "two")],
)
def test_a_priority_has_the_sense_of_the_switch_that_turned_it_on(switch, first):
    events = submit("one", "42*4", 2, priority=1), submit("two", "43*4", 2, priority=2)
    assert next(iter(clean(scenario(*events, max_num_seqs=1, **switch)).outputs)) == first


def test_a_prompt_past_the_longest_is_rejected_and_an_answer_is_cut():
    events = submit("long", "42*16", 1), submit("cut", "42*14", 9)
    result = clean(scenario(*events, max_model_len=16))
    assert list(result.rejected) == ["long"]
    assert len(result.outputs["cut"]) == 2


def test_the_same_scenario_has_the_same_digest():
    case = cases.returning("offloading", "mamba")
    assert clean(case).digest == clean(case).digest != clean(cases.HIT).digest


@pytest.mark.parametrize(
    ("events", "sim", "config", "words"),
    [
        ([{"do": "open", "session": "s"}], {}, {"enable_streaming_session": True}, "no sessions"),
        ([{"do": "drop"}], {}, {}, "no tree to drop"),
        ([submit("b", "42", 0)], {}, {}, "generate=0. Its requests sample at least one"),
        ([], {"waiting_timeout_ms": 5}, {}, "times no request out"),
        ([], {}, {"max_total_tokens": 16, "num_gpu_blocks_override": 32}, "sizes the pool"),
        ([], {"connector": "simple"}, {"enable_hierarchical_cache": False}, "is a host cache"),
        ([{"do": "evict", "pool": "swa", "count": 1}], {}, {}, "no swa blocks"),
        ([], {"store": True}, {}, "no setting 'store'"),
        ([], {}, {"page_size": 8, "block_size": 4}, "Keep one"),
        ([], {}, {"lazy_offload": True}, 'needs connector = "simple"'),
        ([], {}, {"block_size": 2, "spec_tokens": 2}, "more tokens than the 2 drafts"),
        ([], {}, {"schedule_policy": "lpm"}, "needs --backend sglang"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_vllm_lacks_is_refused_with_the_reason(events, sim, config, words):
    case = scenario_from(
        {"events": [submit("a", "42*4", 1), *events], "sim": sim, "config": config}
    )
    with pytest.raises(Unsupported, match=words):
        cases.run(case)


def test_stores_with_idle_steps_between_them_are_no_stall():
    again = [{"do": "wait", "ms": 50}, {"do": "evict", "pool": "host-kv", "count": 64}]
    wakes = [[*again, submit(f"x{i}", "43", 1), {"do": "abort", "id": f"x{i}"}] for i in range(30)]
    events = [*served("a", "42*9"), *(event for wake in wakes for event in wake)]
    config = {"lazy_offload": True, "num_gpu_blocks_override": 6}
    clean(scenario(*events, sim={"connector": "simple"}, **config))


def test_vllm_refuses_a_pool_that_is_too_small_in_its_own_words():
    with pytest.raises(ConfigRefused, match=r"vLLM 0\.35\.0 will not start: To serve"):
        cases.run(scenario(submit("a", "42", 1), max_model_len=1000))


def test_a_librarys_error_at_the_start_is_no_refusal():
    old = "self.cache_config = vllm_config.cache_config"
    edit = Edit(file="vllm/v1/core/sched/scheduler.py", old=old, new="int('no number')")
    with pytest.raises(Uncheckable, match=r"could not start vLLM 0\.35\.0 here: ValueError"):
        cases.in_worker(cases.examine_with, edit, scenario(submit("a", "42", 1)))


def test_a_report_names_no_tree_core():
    info = cases.run(scenario(submit("a", "42", 1))).info
    assert describe_engine(info, cases.NEWEST) == "backend vllm, engine vLLM 0.35.0, device cpu"


def test_each_listed_fault_is_there_and_its_cure_ends_it():
    faults = published_faults(cases.NEWEST)
    listed = [fault for fault in faults if "0.35.0" in fault.entry.releases]
    states = cases.in_worker(survey, faults)
    assert len(listed) >= 4
    assert {name for name, state in states.items() if state != "fixed"} == {f.name for f in listed}
    assert {states[fault.name] for fault in listed} == {"present"}
