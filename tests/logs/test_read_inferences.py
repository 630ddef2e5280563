"""What a log does not spell out: where it crashed, its release, its model and its page size."""

import re
from pathlib import Path

import pytest
from logs.log_samples import ARGUMENTS, BATCH, KV, LEAK, outcome, read

from slotsim.backend.sglang.dialect import guards
from slotsim.reports.reading import reading_json

TREE = "sglang/srt/mem_cache/tree.py"
STARVED = "AssertionError: Can not alloc mamba cache"
PEER_LOST = "RuntimeError: [/pytorch/tcp/pair.cc:534] Connection closed by peer"
ONLY_IN_1_0 = "StateSlotsExhausted: Not enough space for mamba cache or its ping pong idx."


def traceback(error, *frames, source="x = y"):
    lines = ["Traceback (most recent call last):"]
    for file, function in (("sglang/srt/managers/scheduler.py", "event_loop"), *frames):
        lines += [f'  File "/opt/lib/{file}", line 40, in {function}', f"    {source}"]
    return "\n".join([*lines, error, ""])


@pytest.mark.parametrize(
    ("error", "below"),
    [
        ("AssertionError", ()),
        ("KeyError: 17", ((TREE, "<listcomp>"),)),
        ("IndexError: index 9 is out of bounds", (("torch/_tensor.py", "__getitem__"),)),
    ],
)
def test_a_plain_traceback_is_a_crash_in_its_innermost_pool_function(error, below):
    log = traceback(error, (TREE, "insert"), (TREE, "split_the_node"), *below)
    for width in (200, *range(40, 80)):
        lines = (line[at : at + width] for line in log.split("\n") for at in range(0, 200, width))
        report = reading_json(read("\n".join(filter(None, lines))))
        found = report["verdict"], report["exception"], report["function"]
        assert found == ("crash", error.partition(":")[0], "split_the_node"), width


@pytest.mark.parametrize(
    "log",
    [
        traceback("ValueError: too long", ("sglang/srt/managers/tokenizer_manager.py", "check")),
        traceback("KeyError: 1", (TREE, "insert"), ("sglang/srt/layers/attention.py", "forward")),
        traceback("torch.OutOfMemoryError: CUDA out of memory.", (TREE, "create")),
        traceback("ValueError: pool memory leak detected!", (TREE, "check")),
        traceback("", (TREE, "insert"), source="except KeyError:"),
        traceback("", (TREE, "insert")) + traceback("OSError: no disk"),
        "AttributeError: 'NoneType' object has no attribute 'req'",
        "ValueError: Unsupported dtype: 3",
        "ValueError: Assistant tool call function.arguments must be a JSON object.",
        "ValueError: Qwen3 cannot apply chat template",
        traceback(PEER_LOST, (TREE, "check")),
        traceback(
            "RuntimeError: Timed out", (TREE, "check"), ("torch/distributed/c10d.py", "wait")
        ),
        traceback("RuntimeError: Triton Error [CUDA]: an illegal memory access", (TREE, "alloc")),
        traceback("ImportError: libnuma.so.1", (TREE, "<module>")),
        traceback("ModuleNotFoundError: No module named 'a'", (TREE, "create")),
        'File "my_component.py", line 4, in render\nKeyError: 3',
    ],
)
def test_an_error_from_elsewhere_is_not_the_pool_code_s(log):
    assert outcome(log)[0] == "unknown"


def test_the_first_crash_leads():
    first = traceback("KeyError: 3", (TREE, "evict"))
    for later in (traceback("IndexError: 1", (TREE, "insert")), PEER_LOST):
        assert read(first + later).boot.symptom.function == "evict"


def test_the_table_of_guards_holds_no_words():
    rows = Path(guards.__file__).with_name("guards.txt").read_text().splitlines()
    assert len(rows) > 1000
    assert all(re.fullmatch(r"[\d.-]+ (-|mamba|swa)( \d+:[\da-f]{8})+", row) for row in rows)


def test_a_guard_is_known_by_the_digests_of_its_opening():
    rows = [
        ("2.0.1-2.0.2", "-", "Too short"),
        ("2.1.3-2.1.3", "swa", "Shelf * has more books than its length"),
    ]
    table = guards.Table("\n".join(guards.row_of(*row) for row in rows))

    def guard(*lines, below_a_frame=False):
        return table.guard(lines, below_a_frame=below_a_frame)

    whole = guard("Shelf hush has more books than its length of 3")
    assert (whole.words, whole.pool) == ("Shelf ... has more books than its length", "swa")
    assert (str(whole.first), whole.last) == ("2.1.0", None)
    assert guard("'Shelf 7 has more", "books than its length'").wording == whole.wording
    assert guard("Shelf 7 is fine", "Box 2 has more books than its length") is None
    assert guard("Too short") is None
    short = guard("Too short", below_a_frame=True)
    assert (short.first, str(short.last)) == (None, "2.0.2")


def test_an_assertion_with_no_message_is_known_by_its_source_line():
    source = "assert self.swa_attn_allocator.available_size() <= self.swa_attn_allocator.size"
    log = traceback("AssertionError", ("sglang/srt/mem_cache/swa.py", "free"), source=source)
    assert outcome(log)[:2] == ("surplus", "swa")


def test_a_count_leads_over_the_crash_that_follows_and_neither_is_listed_twice():
    boot = read(LEAK + traceback("KeyError: 1", (TREE, "evict"))).boot
    assert [one.symptom.verdict for one in (boot.sighting, *boot.others)] == ["leak", "crash"]
    assert read(traceback(STARVED, (TREE, "donate"))).boot.others == ()


def test_a_request_wants_its_state_and_its_tracking_slots():
    counts = "self.slots.available_size()=4, len(needing)=2, len(untracked)=3, per_request=2"
    assert read(f"{ONLY_IN_1_0} {counts}").boot.symptom.notes[0].startswith("8 wanted, 4 free")


BOTH = "sglang 0.5.18 and sglang 1.0.1"


@pytest.mark.parametrize(
    ("text", "release", "doubt"),
    [
        ("Name: sglang\nVersion: 0.5.22\nSummary: x\nName: torch\nVersion: 2.9.0", "0.5.22", ""),
        ("sglang-kernel   0.4.1\nsglang          0.5.22\nsglang-router   0.3.2", "0.5.22", ""),
        ("| SGLang | 0.5.22 |\n| torch | 2.9.0 |", "0.5.22", ""),
        ("**SGLang version:** `v0.5.22`", "0.5.22", ""),
        ("pip install 'sglang[all]==0.5.22'", "0.5.22", ""),
        (">>> sglang.__version__\n'0.5.22'", "0.5.22", ""),
        ("It does not work on sglang 0.5.22", "0.5.22", ""),
        ("worked on sglang 0.5.18, fails on sglang 1.0.1", "1.0.1", "1.0.1 is the one"),
        ("fails on sglang 0.5.18 but works on 1.0.1", "0.5.18", "0.5.18 is the one"),
        ("We upgraded SGLang from 0.5.21 to 0.5.22.", "0.5.22", "0.5.22 is the one"),
        (f"{BOTH}\n{ONLY_IN_1_0}", "1.0.1", "1.0.1 is the one"),
        (
            f"{BOTH}\nAssertionError: Not enough space for mamba ping pong idx, try",
            "0.5.18",
            "is the",
        ),
        (f"{BOTH}\n{STARVED}", "0.5.18 or 1.0.1", "ambiguous"),
        (f'{BOTH}\nFile "/v/0.5.18/sglang/srt/x.py"', "0.5.18", "0.5.18 is the one"),
        (f"sglang 0.5.18\n{ONLY_IN_1_0}", "1.0.0 or later", "another release's"),
        ("It worked on sglang 0.5.18.", None, "as one that works"),
        ("This does not happen on sglang 0.5.18", None, "as one that works"),
        ("Not seen on sglang 0.5.18", None, "as one that works"),
        ("I can't get it on sglang 0.5.18", None, "as one that works"),
        ("sglang 0.5.18 works without crashing; main leaks", None, "as one that works"),
        ("sglang 0.5.22 does not free its slots", "0.5.22", ""),
        ("Serving a fine-tuned model on sglang 0.5.22", "0.5.22", ""),
        ("I am working with sglang 0.5.22", "0.5.22", ""),
        ("I run SGLang main, with flashinfer pinned to 0.6.1", None, "another package's"),
        ("sglang-router at 0.3.2", None, "another package's"),
        ("sglang 0.5.22. Doesn't happen with sglang-jax.", "0.5.22", "names SGLang-JAX"),
        ("[Bug] Mamba slots not released after abort in SGLang v0.5.22", "0.5.22", "negation"),
        ("The server does not start with sglang 0.5.22", "0.5.22", "negation"),
        ("Requests never finish on sglang==0.5.22", "0.5.22", "negation"),
        ("Running Qwen without speculative decoding on sglang 0.5.22", "0.5.22", "negation"),
        ("docker run --restart no lmsysorg/sglang:v0.5.22", "0.5.22", "negation"),
        ("I can't get it to work on sglang 0.5.22", "0.5.22", ""),
        ("It doesn't seem to work on sglang 0.5.22", "0.5.22", ""),
        ("We never hit it on sglang 0.5.18", None, "as one that works"),
        ("Worked on sglang 0.5.18. Cannot serve on sglang 1.0.1", "1.0.1", "1.0.1 is the one"),
        ("sglang worked on 0.5.18, but this happens on 1.0.1", "1.0.1", "1.0.1 is the one"),
        ("sglang works on 0.5.18 but not on 1.0.1", "1.0.1", "1.0.1 is the one"),
        ("sglang leaks on 0.5.18, but not on 1.0.1", "0.5.18", "0.5.18 is the one"),
        ("SGLang crashes with this error on 0.5.22", "0.5.22", ""),
        ("sglang.launch_server crashes on 0.5.22", "0.5.22", ""),
        ("SGLang main, with flashinfer pinned to 0.5.22", None, "another package's"),
        ("I have not tested sglang 1.0.1 yet", "1.0.1", "negation"),
        ("Requests never finish on sglang 0.5.22\nsglang: 0.5.22", "0.5.22", ""),
        ("No errors on sglang 0.5.18", "0.5.18", "negation"),
        ("This didn't exist in sglang 0.5.18", None, "as one that works"),
        ("We never saw this on sglang 0.5.18", None, "as one that works"),
        ("I can't get this model working on sglang 0.5.22", "0.5.22", ""),
        ("SGLang was stable on 0.5.18", None, "0.5.18 was not read"),
        ("SGLang crashes, the fix should land in 1.0.1", None, "1.0.1 was not read"),
        ("SGLang crashes on 1.0.1, so we rolled back to 0.5.18", "1.0.1", "0.5.18 was not read"),
        (LEAK, None, ""),
    ],
)
def test_the_release_that_failed(text, release, doubt):
    boot = read(text).boot
    assert boot.release == release
    assert [doubt in note for note in boot.notes] == [True] * bool(doubt)


def test_another_engine_gets_no_release_of_sglang():
    old = "ValueError: token_to_kv_pool_allocator memory leak detected!\n"
    port = reading_json(read(f"{old}[dp=0] expected=641, avail=512, evict=64, protected=0"))
    assert (port["engine"], port["release"], port["verdict"]) == ("SGLang-JAX", None, "leak")
    other = reading_json(read("(EngineCore pid=1) ValueError: Cannot get 2 free blocks"))
    assert (other["engine"], other["release"], other["verdict"]) == ("vLLM", None, "exhaustion")
    assert reading_json(read(f"Unlike vllm serve:\n{LEAK}"))["engine"] == "SGLang"


@pytest.mark.parametrize(
    ("text", "model"),
    [
        ("sglang serve m --mamba-full-memory-ratio 0.5", "mamba"),
        ("sglang serve m --max-mamba-cache-size $SLOTS", "mamba"),
        ("sglang serve m --swa-full-tokens-ratio 0.5", "swa"),
        ("sglang serve m --disable-hybrid-swa-memory", None),
        ("sglang serve m --mamba-track-interval 64\nhybrid_swa=False hybrid_ssm=False", "full"),
        ("server_args={'max_mamba_cache_size': 20}", "mamba"),
        ("server_args={'max_mamba_cache_size': None, 'mamba_track_interval': 256}", None),
    ],
)
def test_the_flags_tell_the_model(text, model):
    assert read(f"{text}\n{KV}").boot.model == model


PAGED = "[swa] total=51200, available=768, evictable=48384, protected=2304"


@pytest.mark.parametrize(
    ("text", "page_size"),
    [
        (PAGED, 256),
        (f"sglang serve m --chunked-prefill-size 192\n{PAGED}", 64),
        (
            "Prefill out of memory. Try to allocate 999 tokens.\n"
            "Available tokens: 1408 (available_size=384 + evictable_size=1024)",
            128,
        ),
        (PAGED.replace("768", "767"), None),
        (ARGUMENTS + BATCH + PAGED, None),
        (LEAK, None),  # Two round numbers may be chance.
    ],
)
def test_round_counts_tell_the_page_size(text, page_size):
    assert read(text).boot.implied.get("page_size") == page_size
