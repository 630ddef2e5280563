"""What a scenario becomes before any server sees it."""

import itertools
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

import hypothesis
import pytest
from confirm.mock_server import KEY, MockServer, next_token
from confirm.mocked import prepared
from hypothesis import strategies
from msgspec.structs import replace

import slotsim
from slotsim.backend.live import process
from slotsim.backend.live.client.player import text_token
from slotsim.backend.protocol import Target
from slotsim.backend.registry import record_named
from slotsim.cli import app
from slotsim.errors import SlotsimError
from slotsim.scenarios.events import Submit
from slotsim.scenarios.prompts import format_tokens
from slotsim.sim.confirm.cases import case_of
from slotsim.sim.confirm.prompts import Texts, exchanges_of
from slotsim.sim.confirm.servers import at_url
from slotsim.sim.novelty.known import published_faults
from slotsim.tokens import continuation

SGLANG = record_named("sglang").serving()


def shared_length(first, second):
    return len(list(itertools.takewhile(bool, map(int.__eq__, first, second))))


@hypothesis.settings(max_examples=30)
@hypothesis.given(
    strategies.lists(strategies.lists(strategies.sampled_from([40, 41]), min_size=1), min_size=2)
)
def test_varied_prompts_share_exactly_the_prefixes_that_they_did(prompts):
    submits = [Submit(str(index), format_tokens(each), 1) for index, each in enumerate(prompts)]
    texts = Texts(exchanges_of(submits, {}))
    varied = [
        [text_token(text, at, 0) for text, *part in texts.pieces(each) for at in range(*part)]
        for each in prompts
    ]
    for first, second in itertools.product(range(len(prompts)), repeat=2):
        wanted = shared_length(prompts[first], prompts[second])
        assert shared_length(varied[first], varied[second]) == wanted


def test_an_answer_in_a_prompt_and_a_stop_token_become_the_real_models(monkeypatch):
    monkeypatch.setenv("SGLANG_ADMIN_API_KEY", KEY)
    (token,) = continuation([7] * 9, 1)
    case = prepared(f"""events = [
      {{ do = "submit", id = "a", prompt = "7*9", generate = 1, stop = [{token}] }},
      {{ do = "finish", id = "a" }},
      {{ do = "submit", id = "b", prompt = "7*9 {token} 8", generate = 1 }},
    ]""")
    with MockServer(case.case.launch.settings) as server:
        at_url(case, server.url, print)
    bodies = [body for route, body in server.seen if route == "/generate"]
    first = next(body for body in bodies if body["sampling_params"]["stop_token_ids"])
    second = next(body for body in bodies if len(body["input_ids"]) == 11)
    real = next_token(first["input_ids"])
    assert len(set(first["input_ids"])) > 5
    assert first["sampling_params"]["stop_token_ids"] == [real]
    assert second["input_ids"][:10] == [*first["input_ids"], real]


def test_only_a_message_to_a_busy_server_is_aimed_at_a_round():
    def steps(wait):
        case = prepared(f"""expect = {{ kind = "crash" }}
        events = [
          {{ do = "submit", id = "a", prompt = "7*9", generate = 9 }},
          {{ do = "submit", id = "b", prompt = "8*9", generate = 9 }},
          {wait},
          {{ do = "submit", id = "c", prompt = "9*9", generate = 1 }},
        ]""")
        return case.attempt["plan"]["steps"]

    slow, batch, rounds, _ = steps('{ do = "decode", id = "a", times = 3 }')
    assert slow == {"do": "slow"} and [each["id"] for each in batch["requests"]] == ["a", "b"]
    assert (rounds["do"], rounds["count"]) == ("rounds", 4)
    at_rest = steps('{ do = "finish", id = "a" }')
    assert [step["do"] for step in at_rest] == ["send", "wait", "send"]


def test_the_control_is_the_nearest_scenario_that_is_clean_and_an_inner_fault_gets_probes():
    name = "swa-deferred-remap"
    case = case_of(Target(backend="reference", fault=name), SGLANG, slotsim.load(name))
    hits, reuse = case.attempts
    assert hits["control"]["title"] == "the same prompts, one at a time"
    sent = [each["id"] for step in reuse["plan"]["steps"] for each in step.get("requests", ())]
    assert sent[-5:] == ["long", "short", "filler 1", "long again", "short again"]


@pytest.mark.parametrize("engine", ["sglang", "vllm"])
def test_every_known_faults_launch_command_has_only_the_engines_own_flags(engine):
    record = record_named(engine)
    table = (Path(record.faults).parents[1] / "dialect" / "flags.txt").read_text()
    known = {line.split()[1] for line in table.splitlines() if line.strip()}
    witnesses = [fault.witness for fault in published_faults(Target(backend=engine))]
    commands = [line for each in witnesses for line in record.serving().launch(each).commands]
    servers = [command for command in commands if "launch_router" not in command]
    flags = {word for command in servers for word in shlex.split(command) if word[:2] == "--"}
    assert len(flags) > 10 and flags <= known


def test_an_argument_that_has_no_flag_is_a_note_and_keeps_a_cpu_from_booting():
    key, serving = "disable_mamba_decode_tracking", record_named("sglang").serving()
    plain = slotsim.load("lazy-donation-starved")
    scenario = replace(plain, config=plain.config | {key: True})
    assert serving.launch(scenario).commands == serving.launch(plain).commands
    assert key in serving.launch(scenario).notes[-1] and key in serving.booter.obstacle(scenario)
    assert serving.booter.obstacle(plain) is None


def test_the_shell_fills_the_gaps_in_a_commands_json():
    scenario = slotsim.loads("""events = [{ do = "submit", id = "a", prompt = "7", generate = 1 }]
    sim = { connector = "simple" }
    config = { num_cpu_blocks = 6, spec_method = "eagle" }""")
    (command,) = record_named("vllm").serving().launch(scenario).commands
    line = f'vllm() {{ printf "%s\\n" "$@"; }}; {command}'
    variables = {"MODEL": "a b", "DRAFT_MODEL": "c d", "BLOCK_BYTES": "100"}
    words = subprocess.run(["sh", "-c", line], env=variables, capture_output=True, text=True).stdout
    assert "\na b\n" in words and '"model": "c d"}' in words and '"cpu_bytes_to_use": 600}' in words


def crash_in(*files):
    frames = "".join(f'  File "{file}", line 7, in work\n    work()\n' for file in files)
    trace = f"Traceback (most recent call last):\n{frames}KeyError: 3\n"
    return f"Scheduler hit an exception: {trace}\n[2026-01-01 00:00:00] Received sigquit\n"


def test_only_a_crash_in_the_engines_slot_code_is_the_engines():
    loop, cache = "/x/sglang/srt/managers/scheduler.py", "/x/sglang/srt/mem_cache/common.py"
    assert SGLANG.booter.crash("The server is up.") is None
    assert (
        SGLANG.booter.crash(crash_in(loop, cache)) == "KeyError: 3 (in work, mem_cache/common.py:7)"
    )
    ours = Path(slotsim.__file__).parent / "backend/sglang/live/kernels/drafts.py"
    others = (ours, "/x/sglang/srt/model_executor/runner.py", "/x/triton/runtime/interpreter.py")
    logs = [crash_in(loop, cache, last) for last in others]
    logs.append(crash_in(loop, cache, "/usr/lib/python3.11/dist-packages/slotsim/kernels.py"))
    logs.append(crash_in(loop, cache).replace("KeyError", "ModuleNotFoundError"))
    for log in logs:
        with pytest.raises(SlotsimError, match="says nothing"):
            SGLANG.booter.crash(log)


def test_a_server_that_listens_beyond_loopback_is_refused():
    server = SimpleNamespace(listening=lambda: {("127.0.0.1", 1), ("0.0.0.0", 2)})
    with pytest.raises(SlotsimError, match=r"listened on 0\.0\.0\.0"):
        process._wait_until_up(server, 1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["open-group-dropped", "--engine", "1.0.1"], "line .*refuse is an injected event"),
        (["lazy-donation-starved"], "reference has no server. Name an engine"),
        (["lazy-donation-starved", "--url", "http://me:secret@127.0.0.1"], "with no password"),
        (["lazy-donation-starved", "--export", "."], "report.md exists, and slotsim did not write"),
    ],
)
def test_what_cannot_be_done_is_refused_before_an_engine_is_loaded(
    arguments, words, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("slotsim.sim.confirm.servers.run_on", pytest.fail)
    (tmp_path / "report.md").write_text("mine")
    with pytest.raises(SlotsimError, match=words) as refusal:
        app(["confirm", *arguments], standalone_mode=False)
    assert "secret" not in str(refusal.value)
