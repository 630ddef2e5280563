from documented import assert_documented
from logs.log_samples import ARGUMENTS, GATED, POOLS, WHOLE


def test_json_from_standard_input(cli):
    done = cli("read", "-", "--json", input=WHOLE)
    report = done.json
    assert (done.returncode, report["format"], report["verdict"]) == (1, 1, "leak")
    assert (report["pool"], report["delta"], report["leaked_ids"]) == ("mamba", -1, [33])
    assert report["pools"]["kv"]["delta"] == 0
    assert report["config"]["max_running_requests"] == 8
    assert_documented("read", report)
    assert "hush" not in done.stdout


def test_the_report_shows_the_sum_and_keeps_the_log_s_text_as_text(cli, tmp_path):
    (tmp_path / "server.log").write_text(GATED.replace("limit=4000", "[bold]\x07[/nothing]"))
    done = cli("read", "server.log")
    assert "3 available + 16 evictable = 19 of 20: -1" in done.stdout
    assert "uncached=9000 [bold][/nothing]" in done.stdout


def test_exit_codes(cli):
    assert cli("read", "-", input=ARGUMENTS + POOLS).returncode == 0
    done = cli("read", "absent.log")
    assert done.returncode == 2
    assert "cannot read absent.log" in done.stderr
