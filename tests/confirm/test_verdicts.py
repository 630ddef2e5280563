"""What the client makes of a server that misbehaves in one way, or only seems to."""

import json
from types import SimpleNamespace

import pytest
from confirm.mock_server import KEY, MockServer
from confirm.mocked import TWO_ALIKE, prepared, run_script
from documented import assert_documented
from msgspec.structs import replace

from slotsim.backend.live.client.player import Player
from slotsim.errors import SlotsimError
from slotsim.invariants.step import Raised
from slotsim.reports.bug_report import SCRIPT, exported_files
from slotsim.reports.confirm import confirmation_json, show_confirmation
from slotsim.reports.console import plain_text
from slotsim.reports.documents import json_text
from slotsim.sim.confirm.servers import at_url, on_booted
from slotsim.sim.results import Finding

ENGINES = ["sglang", "vllm"]


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("SGLANG_ADMIN_API_KEY", KEY)
    monkeypatch.setenv("VLLM_API_KEY", KEY)


def played(fault, case=None, **options):
    case = case or prepared()
    with MockServer(case.case.launch.settings, fault, **options) as server:
        return at_url(case, server.url, print)


def outcome(*arguments, **options):
    document = confirmation_json(played(*arguments, **options))
    assert_documented("confirm", json.loads(json_text(document)))
    return document["confirmed"], document["symptom"], document["control"]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        (None, None),
        ("dies", "dead-server"),
        ("stalls", "unanswered"),
        ("wrong", "wrong-tokens"),
        ("overruns", "wrong-tokens"),
    ],
)
def test_each_symptom_is_confirmed_beside_a_clean_control(engine, fault, symptom):
    assert outcome(fault, prepared(engine=engine)) == (bool(symptom), symptom, "pass")


@pytest.mark.parametrize("fault", ["dies", "stalls", "overruns"])
def test_a_server_that_fails_on_everything_confirms_nothing(fault):
    assert outcome(fault, reach=0) == (False, None, "fail")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("fault", ["slow-forward", "slow-reply"])
def test_a_slow_server_is_not_one_that_never_answers(fault, engine):
    assert outcome(fault, prepared(engine=engine)) == (False, None, "pass")


@pytest.mark.parametrize(
    ("dtype", "gap", "is_wrong"),
    [
        ("float32", 0.001, False),
        ("float32", 0.3, True),
        ("bfloat16", 0.3, False),
        ("half", 3, True),
    ],
)
def test_a_near_tie_is_rounding_and_not_a_wrong_token(dtype, gap, is_wrong):
    assert outcome("wrong", dtype=dtype, gap=gap)[0] is is_wrong


def test_a_symptom_that_the_finding_cannot_cause_does_not_confirm_it():
    stall = prepared(symptoms="unanswered")
    assert outcome("stalls", stall)[0]
    other = played("wrong", stall)
    assert not other.is_confirmed
    assert "not as this finding would have it" in plain_text(show_confirmation(other))


@pytest.mark.parametrize(
    ("fault", "reach", "words"),
    [
        ("rejects", 0, "not one answer .* not served .HTTP 400.*Bearer KEY"),
        ("says-nothing", 0, "not one answer of the control"),
        ("no-replies", 8, "answers neither an abort nor a new request"),
        ("redirects", 0, "answered 307"),
    ],
)
def test_a_server_that_cannot_be_judged_is_an_error(fault, reach, words):
    with pytest.raises(SlotsimError, match=words):
        played(fault, reach=reach)


def test_an_answer_that_is_cut_short_is_noted():
    assert played("says-nothing").played.verdict.notes == [
        "'second' was ended after 0 of its 2 tokens"
    ]


def test_no_proxy_is_used(monkeypatch):
    with MockServer({}) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert outcome(None) == (False, None, "pass") and proxy.seen == []


@pytest.mark.parametrize(("shift", "wait_count"), [(-1, 1), (0, 2), (1, 3)])
def test_a_message_waits_for_its_round(shift, wait_count):
    case = prepared(
        TWO_ALIKE.replace('"finish", id = "first"', '"decode", id = "first", times = 2').replace(
            "generate = 2", "generate = 9"
        )
    )
    timing = case.attempt["timings"][0] | {"shift": shift, "round_s": 6}
    with MockServer({}) as server:
        Player(case.wire(server.url, KEY), case.attempt["plan"], timing).play()
        routes = [route for route, _ in server.seen]
        assert routes[1 : 3 + wait_count] == [
            "/generate",
            *["/slow_down"] * wait_count,
            "/generate",
        ]
        assert server.seen[-1] == ("/slow_down", {"forward_sleep_time": None})
        server.can_slow, server.settings = False, case.case.launch.settings
        assert "could not be slowed" in at_url(case, server.url, print).played.verdict.notes[0]


def test_a_booted_servers_symptom_must_be_the_findings():
    def judged(fault, finding, log):
        case = replace(prepared(), finding=finding)
        with MockServer(case.case.launch.settings, fault) as server:
            booted = SimpleNamespace(url=server.url, key=KEY, log=lambda: log)
            return on_booted(case, SimpleNamespace(crash=lambda log: log or None), booted, print)

    crash = Finding(kind="crash", message="", raised=Raised("KeyError", "3"))
    assert judged("dies", crash, "KeyError: 3 (in free)").is_confirmed
    assert not judged("dies", crash, "TypeError: 3 (in free)").is_confirmed
    with pytest.raises(SlotsimError, match="not of an exception in its scheduler"):
        judged("dies", crash, "")
    with pytest.raises(SlotsimError, match="though slotsim finds nothing"):
        judged("wrong", None, "")


def test_a_server_with_other_arguments_is_sent_no_request():
    case = prepared()
    with MockServer(case.case.launch.settings | {"page_size": 64}) as server:
        with pytest.raises(SlotsimError, match="page_size is 64, not 1"):
            at_url(case, server.url, print)
        assert server.seen == []


def test_a_missing_key_and_a_dead_server_are_errors(monkeypatch):
    monkeypatch.delenv("SGLANG_ADMIN_API_KEY")
    with pytest.raises(SlotsimError, match=r"/flush_cache answered 401.*SGLANG_ADMIN_API_KEY"):
        played(None)
    with MockServer({}) as server, pytest.raises(SlotsimError, match="no server answers"):
        server.is_dead = True
        at_url(prepared(), server.url, print)


def test_the_key_is_in_no_report(capsys):
    confirmed = played("wrong")
    forms = [json.dumps(confirmation_json(confirmed)), plain_text(show_confirmation(confirmed))]
    assert KEY not in "".join(
        [*forms, *exported_files(confirmed).values(), capsys.readouterr().out]
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_the_script_judges_alike_without_slotsim_and_keeps_text_as_text(engine, tmp_path):
    name = "'''\"\"\"\nopen('made', 'w') ``` <b>@you</b>"
    text = f"title = {json.dumps(name)}" + TWO_ALIKE.replace('"second"', json.dumps(name))
    case = prepared(text, engine)
    files = exported_files(
        replace(played("wrong", case), finding=Finding(kind="leak", message=name))
    )
    (tmp_path / SCRIPT).write_text(files[SCRIPT])
    for fault, status, words in (("wrong", 1, "FAIL"), (None, 0, "pass")):
        with MockServer(case.case.launch.settings, fault) as server:
            assert run_script(tmp_path, server.url, KEY) == (status, words)
    with MockServer(case.case.launch.settings, "overruns", reach=0) as server:
        assert run_script(tmp_path, server.url, KEY) == (2, "CANN")  # Its control fails.
    assert not (tmp_path / "made").exists()
    report = files["report.md"]
    assert report.splitlines()[0].endswith("\\`\\`\\` \\<b\\>@\u200byou\\</b\\>")
    assert "\n````text\n" in report and "\n````toml\n" in report
