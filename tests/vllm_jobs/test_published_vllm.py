"""vLLM's dialect, against the published releases themselves."""

import ast
import re
import shlex

import pytest
from logs.log_samples import read
from logs.published import _raises
from packaging.version import Version
from vllm_jobs.real_parser import TABLE, ask_parser
from vllm_jobs.vllm_samples import fatal

from slotsim.backend.releases import locate
from slotsim.backend.vllm.dialect.arguments import is_kept
from slotsim.backend.vllm.dialect.errors import WORDINGS, is_pool_code
from slotsim.backend.vllm.record import RECORD

pytestmark = [pytest.mark.vllm, pytest.mark.slow]

OLDEST, NEWEST = RECORD.releases[0], RECORD.releases[-1]
NUMBERS = ("24", "-1", "1_024", "0.5", "8k", "8K", "8Ki", "1.5k", "1.5K", "2m", "auto")
PRINTED = {
    "non-default args: %s": "entrypoints",
    "Initializing a V1 LLM engine (v%s) with config: %s": "v1/engine",
    "EngineCore encountered a fatal error.": "v1/engine",
    "Chunked prefill is enabled with max_num_batched_tokens=%d.": "config",
    "Setting attention block size to %d tokens to ensure": "platforms",
    ">= mamba page size": "platforms",
    "with num_gpu_blocks_override=%d": "v1/core",
    " KV cache size: %s tokens": "v1/core",
    "Maximum concurrency for %s tokens per request": "v1/core",
    "some blocks (%d) are not freed yet": "v1/core",
    "Successfully reset prefix cache": "v1/core",
    "Creating v1 connector with name: %s": "distributed/kv_transfer",
    "Avg prompt throughput: %.1f tokens/s": "v1/metrics",
    "Waiting: %d reqs": "v1/metrics",
    "KV cache usage: %.1f%%": "v1/metrics",
}
"""The formats that the dialect's phrases and the samples follow, each with its folder."""


def test_flags_are_read_as_the_newest_release_s_own_parser_reads_them():
    rows = [line.split() for line in TABLE.read_text().splitlines()]
    flags = [row[1:] for row in rows if Version(row[0].split("-")[1]) == Version(NEWEST)]
    commands = [
        (name, [spelling, *value])
        for spelling, name, takes, reads in flags
        if is_kept(name) and reads != "text"
        for value in ([[]] if takes == "0" else zip(reads.split("|")[1:] or NUMBERS))
    ]
    real = ask_parser(NEWEST, [words for _, words in commands])
    assert sorted(real["flags"]) == sorted(flags), "run python tests/vllm_jobs/real_parser.py"
    compared = 0
    for (name, words), answer in zip(commands, real["answers"], strict=True):
        ours = read(f"vllm serve m {shlex.join(words)}").boot
        if answer is None and words[-1] in NUMBERS[4:]:
            assert (ours.config, ours.unread_arguments) == ({}, (name,)), words
        elif answer:
            assert ours.config == answer, words
            compared += 1
    assert compared > 80


@pytest.mark.parametrize("release", [OLDEST, NEWEST])
def test_the_release_prints_what_the_dialect_looks_for(release):
    root = locate(RECORD, release) / "vllm"
    for words, folder in PRINTED.items():
        texts = (path.read_text() for path in (root / folder).rglob("*.py"))
        assert any(words in re.sub(r'"\s*f?"', "", text) for text in texts), words


@pytest.mark.parametrize("release", [OLDEST, NEWEST])
def test_no_raise_or_assertion_of_the_pool_code_reads_as_unknown(release):
    root, wordings, count = locate(RECORD, release) / "vllm", set(), 0
    for path in sorted(root.glob("[vd]*/**/*.py")):
        if not is_pool_code(file := path.relative_to(root).as_posix()):
            continue
        lines = (text := path.read_text()).split("\n")
        for node, function, exception, message in _raises(ast.parse(text), "<module>", {}):
            if re.match("Import|ModuleNot|Connection", exception) or "get_kv_cache_c" in function:
                continue
            error = f"{exception}: {message.replace('*', '7')}".removesuffix(": ")
            log = fatal(file, function, lines[node.lineno - 1].strip(), error)
            boot = read(log).boot
            assert boot.faulty, log
            wordings.add(boot.symptom.wording)
            count += 1
    assert count > 200
    assert wordings == {"", *(wording for _, wording in WORDINGS.values())}
