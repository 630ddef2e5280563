"""What a log does not spell out: where it crashed, its release, its model and its page size."""

import pytest
from logs.log_samples import ARGUMENTS, BATCH, KV, LEAK, outcome, read

from slotsim.reports.reading import reading_json

TREE = "sglang/srt/mem_cache/tree.py"
STARVED = "AssertionError: Can not alloc mamba cache"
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
    ],
)
def test_an_error_from_elsewhere_is_not_the_pool_code_s(log):
    assert outcome(log)[0] == "unknown"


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
    assert (other["engine"], other["release"], other["verdict"]) == ("vLLM", None, "unknown")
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
