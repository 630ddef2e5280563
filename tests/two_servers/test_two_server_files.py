"""The file format of two servers: it reads back, and says where a wrong file is wrong."""

from pathlib import Path

import pytest

import slotsim
from slotsim.scenarios.sides import config_of, joined
from slotsim.scenarios.writer import parse_settings, with_settings

PAGE = (Path(__file__).parents[2] / "docs" / "scenarios.md").read_text()
EXAMPLE = PAGE.partition("## Two servers")[2].split("```toml\n")[1].partition("[replay]")[0]


def test_the_pages_example_reads_back():
    scenario = slotsim.loads(EXAMPLE + "[config.Prefill]\nMax-Running-Requests = 'AUTO'\n")
    assert config_of(scenario.config, "decode") == {"max_total_tokens": 128}
    assert config_of(scenario.config, "prefill") == {"max_running_requests": "auto"}
    assert joined(*scenario.server_configs) == scenario.config
    assert "[config.decode]\nmax_total_tokens = 128\n" in slotsim.dumps(scenario)
    assert slotsim.loads(slotsim.dumps(scenario)) == scenario


def test_a_setting_for_both_servers_holds_on_both():
    scenario = slotsim.loads(EXAMPLE)
    both = with_settings(scenario, parse_settings(["max_total_tokens=64"]))
    assert both.server_configs == [{"max_total_tokens": 64}] * 2
    one = with_settings(scenario, parse_settings(["config.Prefill.max_total_tokens=64"]))
    assert one.server_configs == [{"max_total_tokens": 64}, {"max_total_tokens": 128}]


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("[config.decode]", "[config.decod]", 13, "Did you mean 'decode'"),
        ("[config.decode]", "[decode]", 13, "Write [config.decode]"),
        ("max_total_tokens = 128", "max_total_tokens = 0", 14, "whole number from 1"),
        ("max_total_tokens = 128", "max_total_token = 9", 14, "Did you mean 'max_total_tokens'"),
        ("max_total_tokens = 128", 'model = "swa"', 14, "Move it to [sim]"),
        ("max_total_tokens = 128", "disaggregation_bootstrap_port = 9", 14, "a port"),
        ("max_total_tokens = 128", 'schedule_policy = "a.b:c"', 14, "code to load"),
        ('side = "decode", lag', "lag", 5, "lag_ms needs the side"),
        ('side = "decode" }', 'side = "decoder" }', 6, "Did you mean 'decode'"),
        ('"wire", id = "a", how = "slow"', '"message"', 2, 'Use how = "slow"'),
        ('"wire", id = "a"', '"message", id = "a"', 2, "a message call has no id"),
        ('how = "slow"', 'how = "partial"', 2, "ms is for a call that lags"),
        ('"wire", id = "a"', '"wire", id = "b"', 2, "no event submits request 'b'"),
        ("disaggregated = true", "disaggregated = false", 14, "needs two servers"),
        ("= true", "= true ", 11, "cannot be disaggregated"),
    ],
)
def test_a_wrong_file_names_its_line_and_a_remedy(tmp_path, old, new, line, words):
    path = tmp_path / "wrong.toml"
    path.write_text(EXAMPLE.replace(old, new))
    with pytest.raises(slotsim.SlotsimError) as caught:
        slotsim.run(path, backend="reference")
    assert str(caught.value).startswith(f"{path}, line {line}")
    assert words in str(caught.value)


@pytest.mark.parametrize(
    "event", [{"do": "flush", "side": "decode"}, {"do": "fail", "call": "bootstrap"}]
)
def test_one_server_refuses_an_event_for_two(event):
    with pytest.raises(slotsim.SlotsimError, match="needs two servers"):
        slotsim.run({"events": [event]})
