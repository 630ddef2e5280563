"""`read` tells a prefill server from a decode server, in one file or in two."""

import pytest
from two_servers.samples import DECODE, LEAK, PREFILL, boot_lines, traceback_on

from slotsim.backend import registry
from slotsim.errors import SlotsimError
from slotsim.scenarios.logs import read_logs
from slotsim.scenarios.logs.pairs import servers_of


@pytest.fixture
def read(tmp_path):
    def reading_of(*texts):
        paths = [tmp_path / f"{number}.log" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return read_logs(list(map(str, paths)), registry.dialects()).boot

    return reading_of


def running(boot):
    return {one.role: one.config.get("max_running_requests") for one in servers_of(boot)}


@pytest.mark.parametrize("texts", [[PREFILL + DECODE], [DECODE + PREFILL], [DECODE, PREFILL]])
def test_each_command_goes_to_its_own_server(read, texts):
    boot = read(*texts)
    assert running(boot) == {"prefill": 2, "decode": 256}
    assert not any("differs" in note for note in boot.notes)


@pytest.mark.parametrize("side", ["prefill", "decode"])
def test_a_traceback_tells_whose_fault_it_is(read, side):
    boot = read(PREFILL + DECODE + traceback_on(side) + LEAK)
    assert (boot.role, boot.symptom.server, boot.symptom.verdict) == (side, side, "leak")
    assert running(boot) == {"prefill": 2, "decode": 256}


def test_a_fault_below_both_commands_may_be_either_servers(read):
    assert read(PREFILL + DECODE + LEAK).symptom.server is None


def test_a_traceback_is_not_given_the_other_servers_command(read):
    boot = read(PREFILL + traceback_on("decode") + LEAK)
    assert (boot.role, running(boot)) == ("decode", {"prefill": 2, "decode": None})


def test_of_two_logs_the_one_with_the_fault_leads(read):
    prefill, decode = "".join(boot_lines("prefill", 512)), "".join(boot_lines("decode", 2048))
    for texts in ([prefill + LEAK, decode], [decode, prefill + LEAK], [prefill + LEAK + decode]):
        boot = read(*texts)
        assert (boot.role, boot.symptom.server) == ("prefill", "prefill")
        assert [one.config["max_total_tokens"] for one in servers_of(boot)] == [512, 2048]


def test_sizes_are_not_read_from_mixed_lines(read):
    pairs = zip(boot_lines("prefill", 512), boot_lines("decode", 2048), strict=True)
    boot = read("".join(a + b for a, b in pairs) + traceback_on("prefill") + LEAK)
    assert (boot.role, [one.config["page_size"] for one in servers_of(boot)]) == ("prefill", [4, 4])
    assert not any("max_total_tokens" in one.config for one in servers_of(boot))
    assert any("lines are mixed" in note for note in boot.notes)


def test_an_error_in_a_servers_queues_is_a_crash(read):
    frame = '  File "/x/sglang/srt/disaggregation/decode.py", line 9, in pop_preallocated\n'
    symptom = read(traceback_on("decode") + frame + "KeyError: 'a'\n").symptom
    assert (symptom.verdict, symptom.function, symptom.server) == (
        "crash",
        "pop_preallocated",
        "decode",
    )


@pytest.mark.parametrize("texts", [[DECODE, DECODE], [PREFILL, LEAK], [PREFILL, DECODE, DECODE]])
def test_several_files_must_be_one_for_each_server(read, texts):
    with pytest.raises(SlotsimError, match="a prefill server's and a decode server's"):
        read(*texts)
