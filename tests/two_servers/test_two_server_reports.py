"""What the commands say of two servers: a finding's place, an accepted risk, and `--like`."""

import pytest
from msgspec.structs import replace
from sglang_backend.planted import NEWEST
from two_servers.samples import DECODE, LEAK, PREFILL, traceback_on

import slotsim
from slotsim.backend import registry
from slotsim.reports.campaigns import campaign_json
from slotsim.reports.console import plain_text
from slotsim.reports.runs import run_case, run_json, show_run
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.logs import read_logs
from slotsim.scenarios.reader import read_specimen
from slotsim.sim.dispatch import run_on
from slotsim.sim.like.imitate import imitate, space_of
from slotsim.sim.like.server import read_server
from slotsim.sim.ran import Ran
from slotsim.sim.repro.setting import setting_of
from slotsim.sim.repro.symptom import resembles
from slotsim.sim.results import Finding
from slotsim.sim.search.campaign import new_campaign
from slotsim.sim.search.plan import space_for
from slotsim.sim.search.tally import Tally
from slotsim.sim.search.trials import Trial
from slotsim.sim.workers.kept import workers_for

pytestmark = pytest.mark.sglang


@pytest.fixture
def files(tmp_path):
    def written(*texts):
        for number, text in enumerate(texts):
            (tmp_path / f"{number}.sh").write_text(text)
        return [str(tmp_path / f"{number}.sh") for number in range(len(texts))]

    return written


def test_an_accepted_risk_is_told_in_each_form_and_fails_only_when_asked():
    source = read_specimen("abort-mid-write")
    slow, *rest = source.scenario.events
    case = replace(source.scenario, events=(replace(slow, ms=40_000.0), *rest), expect=None)
    ran = Ran(replace(source, scenario=case), NEWEST, run_on(NEWEST, case))
    assert (run_json(ran)["verdict"], run_json(ran)["risks"][0]["server"]) == ("pass", "decode")
    assert "accepted risk: a write for request a" in plain_text(show_run(ran))
    assert run_case(ran).failure is None and "accepted risk" in run_case(ran).tested
    campaign = new_campaign(workers_for(NEWEST), 0)
    Tally(campaign).enter(case, Trial(ran.result), [], is_replay=False)
    document = campaign_json(campaign)
    assert document["risky_runs"] == 1 and "fail_on_risks" in document["warnings"][0]

    with pytest.warns(UserWarning, match="ended at an accepted risk"):
        slotsim.check(case, engine="1.0.1")

    asked = replace(case, sim=replace(case.sim, fail_on_risks=True))
    failed = replace(ran, result=run_on(NEWEST, asked))
    assert run_json(failed)["findings"][0]["server"] == "decode"
    assert " on decode " in run_case(failed).failure.splitlines()[0]


def test_like_holds_each_servers_own_settings(files):
    like = imitate(read_server(files(PREFILL, DECODE), {}), workers_for(NEWEST))
    assert like == replace(
        imitate(read_server(files(DECODE + PREFILL), {}), workers_for(NEWEST)), name=like.name
    )
    assert like.held["disaggregated"] and like.held["deferred_release"]
    assert like.scaled == {
        "decode.max_running_requests": 256,
        "decode.num_reserved_decode_tokens": 512,
    }
    assert "one server only" in like.left_out["tp_size"]
    space = space_for(workers_for(NEWEST), space_of(like))
    for run in range(20):
        prefill, decode = draw_scenario(seeded(0, run), space).server_configs
        assert (prefill["page_size"], decode["page_size"], prefill["max_running_requests"]) == (
            4,
            4,
            2,
        )
        assert prefill["disable_overlap_schedule"] and "disable_overlap_schedule" not in decode
        assert decode["disaggregation_decode_enable_radix_cache"]
        assert "enable_hierarchical_cache" not in {*prefill, *decode}


def test_one_roles_command_gives_the_other_only_what_both_must_have(files):
    like = imitate(read_server(files(DECODE), {}), workers_for(NEWEST))
    assert (like.held["page_size"], like.held["prefill.max_running_requests"]) == (4, "auto")
    assert any("The prefill server is not described" in note for note in like.notes)


def test_drafts_on_one_server_go_to_both_with_a_note(files):
    drafts = DECODE.replace(
        "--disaggregation-decode-enable-radix-cache", "--speculative-algorithm EAGLE"
    )
    like = imitate(read_server(files(PREFILL, drafts), {}), workers_for(NEWEST))
    assert like.held["speculative_algorithm"] == "EAGLE"
    assert any(
        "Only one of the two servers sets speculative_algorithm" in one for one in like.notes
    )


def test_two_kinds_of_model_are_no_pair(files):
    with pytest.raises(slotsim.SlotsimError, match="a full and a mamba model"):
        read_server(files(PREFILL, DECODE.replace("Qwen3-8B", "Qwen3-Next-80B-A3B")), {})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"decode.page_size": 4}, "the same page_size on both"),
        ({"decode.speculative_algorithm": "EAGLE"}, "the same speculative_algorithm on both"),
        ({"decode.optimistic_prefill_attempts": 1}, "Move it to .config.prefill."),
        ({"disaggregated": False, "num_reserved_decode_tokens": 4}, "needs two servers"),
        ({"prefill.enable_hierarchical_cache": True}, "the decode server has no host cache"),
    ],
)
def test_what_a_server_would_ignore_or_reject_is_refused(settings, words):
    eviction = {"do": "evict", "pool": "host-kv", "count": 1, "side": "decode"}
    events = [eviction if "host" in words else {"do": "flush"}]
    case = {"events": events, "sim": {"model": "full", "disaggregated": True}}
    with pytest.raises(slotsim.SlotsimError, match=words):
        slotsim.run(case, engine="1.0.1", settings=settings)


def test_a_plain_command_never_gets_two_servers(files):
    like = imitate(read_server(files("sglang serve Qwen/Qwen3-8B"), {}), workers_for(NEWEST))
    assert "disaggregated" in like.absent


def test_repro_looks_for_the_symptom_on_the_server_that_logged_it(files):
    reading = read_logs(files(DECODE + traceback_on("decode") + LEAK, PREFILL), registry.dialects())
    values = setting_of(reading, workers_for(NEWEST), {}).values
    assert values["disaggregated"] and values["decode.max_total_tokens"] == 512
    assert "max_total_tokens" not in values and "prefill.max_total_tokens" not in values
    leak = Finding(kind="leak", pool="kv", message="", server="decode")
    assert resembles(reading.boot.symptom, leak)
    assert not resembles(reading.boot.symptom, replace(leak, server="prefill"))


@pytest.mark.slow
def test_a_wrong_token_on_decode_is_traced_to_prefills_release():
    (finding,) = slotsim.run("source-reused").findings
    assert finding.server == "decode"
    assert finding.suspects[0].function == "handle_inflight_transfer_failure"
