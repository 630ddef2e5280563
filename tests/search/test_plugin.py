"""The pytest plugin, and the regression tests that `--pytest` writes."""

# pytester forgets what each of its runs imports, and neither of these can be loaded twice.
import torch  # noqa: F401

import slotsim.api


def test_scenario_files_are_tests_that_must_run_clean(pytester):
    pytester.makefile(".toml", leak=slotsim.dumps(slotsim.load("refusal-leak")), other="name = 1")
    pytester.runpytest_inprocess().assert_outcomes(passed=1)
    red = pytester.runpytest_inprocess("--slotsim-fault=refusal-leak", "--slotsim-backend=torch")
    red.assert_outcomes(failed=1)
    red.stdout.fnmatch_lines(
        ["leak: mamba slot*", "*backend torch*", "replay: slotsim run leak.toml*"]
    )


def test_the_replay_command_overrides_what_the_test_overrode(pytester):
    text = slotsim.dumps(slotsim.load("refusal-leak"))
    pytester.makefile(".toml", leak=text.replace("[replay]", '[replay]\ndevice = "cuda"'))
    red = pytester.runpytest_inprocess("--slotsim-fault=refusal-leak", "--slotsim-device=cpu")
    red.stdout.fnmatch_lines(["replay: slotsim run leak.toml --device cpu"])


def test_a_known_finding_passes(pytester):
    pytester.makefile(".toml", leak=slotsim.dumps(slotsim.load("refusal-leak")))
    pytester.makepyprojecttoml('[tool.slotsim]\nknown = [{ kind = "leak", station = "refuse" }]')
    known = pytester.runpytest_inprocess("--slotsim-fault=refusal-leak")
    known.assert_outcomes(passed=1)
    known.stdout.fnmatch_lines(["*passes only as known: leak*was rejected*"])


def test_a_broken_scenario_or_flag_is_an_error(pytester):
    pytester.makefile(".toml", broken='events = [{ do = "submit" ')
    pytester.runpytest_inprocess().stdout.fnmatch_lines(["*broken.toml, line 1: broken TOML*"])
    wrong = pytester.runpytest_inprocess("--slotsim-device=cuda")
    wrong.stderr.fnmatch_lines(["*--slotsim-device cuda needs real tensors*"])


def test_no_encoding_or_quoting_hides_a_scenario(pytester):
    text = 'events = [{ "do" = "flush" }]\ntitle = "café"'
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (pytester.path / f"{encoding}.toml").write_text(text, encoding)
    pytester.runpytest_inprocess().assert_outcomes(passed=3)
    (pytester.path / "old.toml").write_text(text, "latin-1")
    pytester.runpytest_inprocess().stdout.fnmatch_lines(["*old.toml, line 2: this is not UTF-8*"])


def test_a_written_regression_test_is_red_until_the_fault_is_gone(pytester, cli):
    for name in ("refusal-leak", "refusal-leak", "blind-reclaim"):
        cli("run", name, "--pytest", "test_kept.py", cwd=pytester.path)
    pytester.runpytest_inprocess("--slotsim-fault=refusal-leak").assert_outcomes(failed=1, passed=1)
    pytester.runpytest_inprocess().assert_outcomes(passed=2)
