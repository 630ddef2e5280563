"""`read` on vLLM's logs and launch commands."""

import doctest
import io
import json
import textwrap

import pytest
from logs.log_samples import read
from vllm_jobs import vllm_samples as samples
from vllm_jobs.vllm_samples import IN_USE, START, fatal, load, of_core

import slotsim.backend.vllm.dialect
from slotsim.backend import registry
from slotsim.reports.reading import reading_json
from slotsim.scenarios.logs import read_stream

SCHEDULER = "v1/core/sched/scheduler.py"
BUSY = load(9, 2, 97.0, rate=80.0)
FORMS = {
    "as it is": lambda log: log,
    "docker": lambda log: textwrap.indent(log, "llm-1  | "),
    "colours": lambda log: log.replace("(Engine", "\x1b[0;36m(Engine").replace(
        "71)", "71)\x1b[0;0m"
    ),
    "JSON lines": lambda log: "\n".join(json.dumps({"log": one}) for one in log.splitlines()),
    "Windows": lambda log: log.replace("\n", "\r\n").encode("utf-16"),
    "behind a build": lambda log: "Collecting a package\n" * 9000 + log,
}


def test_the_example_in_the_dialect():
    assert doctest.testmod(slotsim.backend.vllm.dialect) == (0, 5)


@pytest.mark.parametrize("form", FORMS)
def test_a_crash_is_read_with_its_release_and_settings_and_no_secret(form):
    report = reading_json(read(FORMS[form](START + BUSY + IN_USE)))
    assert (report["engine"], report["release"], report["model"]) == ("vLLM", "0.35.0", "mamba")
    assert (report["verdict"], report["pool"]) == ("surplus", "kv")
    assert (report["function"], report["config"]) == ("get_new_blocks", samples.STARTED)
    assert (report["traffic"]["most_running"], len(report["boots"])) == (9, 1)
    assert not [word for word in ("hunter2", "10.0.0.7", "7c1f") if word in str(report)]


@pytest.mark.parametrize(
    ("log", "verdict"),
    [
        (of_core("ValueError: Cannot get 5 free blocks from the pool"), "exhaustion"),
        ("RuntimeError: remove() called on an invalid block: KVCacheBlock(block_id=3)", "surplus"),
        (fatal(SCHEDULER, "schedule", "assert num_new_tokens > 0", "AssertionError"), "crash"),
        (fatal(SCHEDULER, "schedule", "x = self.requests[i]", "KeyError: 'cmpl-1'"), "crash"),
        (fatal("v1/worker/gpu/model_runner.py", "run", "assert x", "AssertionError"), "unknown"),
        (fatal(SCHEDULER, "schedule", "x.item()", "RuntimeError: CUDA error: lost"), "unknown"),
        (IN_USE.rpartition("    assert")[0], "unknown"),
        (BUSY + load(0, 0, 12.5, rate=3.0) + load(0, 0, 12.5), "leak"),
        (BUSY + load(0, 0, 12.5, rate=3.0) + load(0, 0, 0.0), "unknown"),
        (BUSY + load(0, 0, 12.5) + BUSY, "unknown"),
        (
            of_core("Creating v1 connector with name: NixlConnector and") + load(0, 0, 9.0),
            "unknown",
        ),
        (BUSY + load(0, 4, 99.0) * 3, "stall"),
        (
            of_core("Creating v1 connector with name: NixlConnector") + load(0, 4, 9.0) * 3,
            "unknown",
        ),
        (BUSY + load(0, 4, 99.0) * 2, "unknown"),
        (BUSY + load(0, 4, 99.0) * 3 + BUSY, "unknown"),
        (
            BUSY
            + of_core("Failed to reset prefix cache because some blocks (7) are not freed yet"),
            "unknown",
        ),
        (BUSY + of_core("Request a details: prompt: 'Cannot get 5 free blocks'"), "unknown"),
    ],
    ids=lambda each: each[-30:],
)
def test_the_verdict(log, verdict):
    reading = read(log)
    assert (reading.engine, reading.boot.symptom.verdict) == ("vLLM", verdict)
    assert reading.boot.sighting.repeats <= 1


def test_a_restart_is_another_boot_and_the_one_that_failed_is_chosen():
    reading = read(START + IN_USE + START.replace("64", "8") + BUSY)
    assert [boot.config["max_num_seqs"] for boot in reading.boots] == [64, 8]
    assert (reading.chosen, reading.boot.faulty) == (0, True)


@pytest.mark.parametrize(
    ("log", "engine"),
    [
        ("We left vllm serve a/b for this:\nsglang serve a/b --tp 2", "SGLang"),
        (
            f"{START}[mamba] total=30, available=11, evictable=18, leaked_mamba_pages={{26}}",
            "SGLang",
        ),
        (f"With sglang serve a/b it works.\n{IN_USE}", "vLLM"),
        ('SERVER_ARGS="--max-num-seqs 4"\nvllm serve a/b $SERVER_ARGS', "vLLM"),
        ("launch_server() { vllm serve a/b --max-num-seqs 4; }", "vLLM"),
        ("# or: python -m sglang.launch_server --model-path x\nvllm serve a/b -tp 2", "vLLM"),
        ("We left vllm serve a/b, whose EngineCore died.\nPrefill out of memory.", "SGLang"),
    ],
    ids=lambda each: each[:20],
)
def test_a_report_that_names_both_engines_is_that_of_the_one_that_failed(log, engine):
    assert read(log).engine == engine


@pytest.mark.parametrize("form", samples.LAUNCHES)
def test_each_form_of_a_launch_gives_the_same_settings(form):
    reading = read(samples.LAUNCHES[form])
    assert (reading.engine, reading.boot.config) == ("vLLM", samples.LAUNCHED)
    assert (reading.boot.words["model"], reading.boot.model) == (samples.MODEL, "mamba")
    assert not [note for note in reading.boot.notes if "not read" in note or "no flag" in note]


def test_the_engine_under_test_breaks_a_tie():
    both = io.BytesIO(b"sglang serve a/b --tp 2\nvllm serve a/b -tp 4")
    assert read_stream(both, "both", registry.dialects("vllm")).engine == "vLLM"


def test_each_key_of_a_json_argument_is_read_or_named():
    boot = read(
        """vllm serve a/b -sc '{"model":"[ngram]","num_speculative_tokens":'$N'}' """
        """--kv-transfer-config '{"kv_connector":"OffloadingConnector","kv_role":"kv_both","""
        """"kv_connector_extra_config":{"block_size":64,"spec_name":"Tiering"}}'"""
    ).boot
    held = {"spec_method": "ngram", "connector": "offloading", "blocks_per_chunk": 4}
    assert slotsim.backend.vllm.dialect.DIALECT.settings(boot, "full") == held
    assert boot.unread_arguments == ("spec_tokens",)
    assert boot.other_arguments == ("kv_transfer_config:spec_name",)


def test_what_cannot_be_read_is_named():
    boot = read('vllm serve a/b --max-model-len 1.5K -sc "$SPEC" --max-num-sequences 4').boot
    assert (boot.config, set(boot.unread_arguments)) == (
        {},
        {"max_model_len", "speculative_config"},
    )
    assert any("--max-num-sequences" in note for note in boot.notes)
