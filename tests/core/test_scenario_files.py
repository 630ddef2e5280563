"""The reader takes files as people save them, and says where a wrong one is wrong."""

import contextlib
import resource
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import slotsim
from slotsim.files import decode, write_text
from slotsim.scenarios.events import EVENT_TYPES
from slotsim.scenarios.settings import CONFIG_TYPES
from slotsim.scenarios.validate import SIM_KEYS

GOOD = """\
format = 1
events = [
  { do = "submit", id = "warm", prompt = "42*128", generate = 1 },
  { do = "finish", id = "warm" },
]

[sim]
model = "mamba"

[config]
page_size = 1
"""


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("page_size", "page_sise", 11, "Did you mean 'page_size'"),
        ("model", "modle", 8, "Did you mean 'model'"),
        ('"mamba"', '"mamab"', 8, "Did you mean 'mamba'"),
        ("[config]", "[conf]", 10, "Did you mean 'config'"),
        ('"finish"', '"finnish"', 4, "Did you mean 'finish'"),
        ('"warm" }', '"wram" }', 4, "Did you mean 'warm'"),
        ("generate = 1", "generat = 1", 3, "Did you mean 'generate'"),
        (", generate = 1", "", 3, "generate is missing"),
        ("generate = 1", "generate = true", 3, "whole number from 0"),
        ("page_size = 1", "max_total_tokens = -5", 11, "whole number from 1 to 10,000,000"),
        ("page_size = 1", 'model = "swa"', 11, "Move it to [sim]"),
        ('model = "mamba"', "page_size = 4", 8, "Move it to [config]"),
        pytest.param("format = 1", "format = 0x" + "f" * 5000, 1, "too large", id="hexadecimal"),
        ("42*128", "hello", 3, "not a token id"),
        ("42*128", "", 3, "has 0 tokens"),
        ("format = 1", "format = 2", 1, "Upgrade slotsim"),
        ('"finish", id = "warm"', '"wait"', 4, "one of rounds and ms"),
        ('"finish", id = "warm"', '"wait", ms = nan', 4, "cannot be nan"),
        ('"finish", id = "warm"', '"close", session = "s"', 4, "no event opens session"),
        ('"finish"', '"submit", prompt = "1", generate = 1', 4, "submitted twice"),
        ('"finish", id', '"finish" id', 4, "broken TOML"),
        ("page_size = 1\n", "page_size = [1,\n", 11, "ends too soon"),
        ("page_size = 1\n", 'page_size = "1', 11, "broken TOML"),
        ("page_size = 1", 'model_path = "x"', 11, "names a path"),
        ("page_size = 1", "trust_remote_code = true", 11, "code to load"),
        ("page_size = 1", "nccl_port = 9", 11, "a port"),
        ("page_size = 1", 'schedule_policy = "a.b:c"', 11, "code to load"),
        ("page_size = 1", '[replay]\nengine = "../fork"', 12, "only a published release"),
        ("page_size = 1", '[replay]\nbackend = "os:system"', 12, "Choose from"),
    ],
)
def test_a_wrong_scenario_names_its_line_and_a_remedy(tmp_path, old, new, line, words):
    path = tmp_path / "wrong.toml"
    path.write_text(GOOD.replace(old, new))
    with pytest.raises(slotsim.SlotsimError) as caught:
        slotsim.run(path)
    assert str(caught.value).startswith(f"{path}, line {line}")
    assert words in str(caught.value)


def test_events_as_tables_are_placed_too():
    text = '[[events]]\ndo = "flush"\n\n[[events]]\ndo = "evict"\npool = "kw"\ncount = 1\n'
    with pytest.raises(slotsim.SlotsimError, match="line 6, event 2: pool cannot be 'kw'"):
        slotsim.loads(text)


@pytest.mark.parametrize(
    "saved",
    [
        GOOD.encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        GOOD.replace("\n", "\r\n").encode(),
        GOOD.replace("\n", "\r").encode(),
        GOOD.upper().replace("WARM", "warm").encode(),
        GOOD.replace("page_size", "page-size").encode(),
    ],
)
def test_other_ways_to_save_a_file_read_the_same(tmp_path, saved):
    (tmp_path / "saved.toml").write_bytes(saved)
    assert slotsim.load(tmp_path / "saved.toml") == slotsim.loads(GOOD)


@given(slotsim.strategies.scenarios())
def test_what_is_written_reads_back(scenario):
    assert slotsim.loads(slotsim.dumps(scenario)) == scenario


@settings(max_examples=400)
@given(st.integers(0, len(GOOD)), st.integers(0, len(GOOD)), st.binary(max_size=12))
def test_any_bytes_give_a_scenario_or_a_clear_error(start, width, noise):
    data = GOOD.encode()[:start] + noise + GOOD.encode()[start + width :]
    try:
        assert isinstance(slotsim.loads(decode(data, "scenario")), slotsim.Scenario)
    except slotsim.SlotsimError as error:
        assert str(error).startswith("scenario")


WORDS = st.sampled_from(
    [*EVENT_TYPES, *SIM_KEYS, *CONFIG_TYPES, "do", "id", "prompt", "generate", "at", "stop", "kind"]
)
VALUES = st.recursive(
    WORDS | st.integers() | st.floats() | st.booleans() | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=300)
@given(st.sampled_from(["events", "sim", "config", "expect", "replay", "format", "title"]), VALUES)
def test_any_document_runs_or_gives_a_clear_error(key, value):
    try:
        assert slotsim.run({"events": [], key: value}).verdict == "pass"
    except slotsim.SlotsimError as error:
        assert "slotsim or its backend failed" not in str(error)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("page_size = 1", "max_total_tokens = 10000001"),
        ("page_size = 1", "max_mamba_cache_size = 999999999999"),
        ("page_size = 1", "context_length = 99999999999"),
        ("42*128", "42*999999999999"),
        ("generate = 1", "generate = 999999999999"),
        ("page_size = 1", "x = " + "[" * 5000),
        ("page_size = 1", "x = " + "9" * 5000),
    ],
    ids=["kv", "mamba", "argument", "prompt", "generate", "nesting", "digits"],
)
def test_past_a_limit_nothing_is_allocated(tmp_path, old, new):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    (tmp_path / "huge.toml").write_text(GOOD.replace(old, new))
    command = [sys.executable, "-m", "slotsim", "run", "huge.toml"]
    done = subprocess.run(command, cwd=tmp_path, preexec_fn=cap, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert done.stderr.startswith("error: huge.toml")


def test_at_the_limits_a_scenario_runs():
    text = GOOD.replace("42*128", "42*1000000").replace(
        "page_size = 1", "max_total_tokens = 10000000\nchunked_prefill_size = 524288"
    )
    assert len(slotsim.check(slotsim.loads(text)).outputs["warm"]) == 1


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    write_text(tmp_path / "kept", "old")
    monkeypatch.setattr("os.fsync", fail)
    with contextlib.suppress(slotsim.SlotsimError):
        write_text(tmp_path / "kept", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_list_of_kinds_reads_in_any_letter_case():
    scenario = slotsim.loads('events = []\n[expect]\nkind = ["LEAK", "Lock"]')
    assert scenario.expect.kind == ("leak", "lock")


def test_a_stored_finding_of_format_1_opens_whole_and_replays():
    path = Path(__file__).with_name("stored") / "format-1.toml"
    scenario = slotsim.load(path)
    written, stored = tomllib.loads(slotsim.dumps(scenario)), tomllib.loads(path.read_text())
    assert written.pop("sim").items() >= stored.pop("sim").items()  # Newer keys are spelled out.
    assert written == stored
    assert slotsim.run(scenario).findings[0].matches(scenario.expect)
