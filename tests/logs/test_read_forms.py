"""The same log, however it was saved, shipped or pasted."""

import bz2
import gzip
import html
import io
import json
import lzma
import textwrap
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs.log_samples import (
    ARGUMENTS,
    BATCH,
    KV,
    LEAK,
    POOLS,
    SAMPLES,
    UNDECIDED,
    WHOLE,
    outcome,
    read,
)
from xopen import xopen

from slotsim.backend import registry
from slotsim.errors import SlotsimError
from slotsim.reports.console import plain_text
from slotsim.reports.reading import reading_json, show_reading
from slotsim.scenarios.logs import read_log, skim, stream
from slotsim.scenarios.logs.stream import blocks

TEXTS = [sample[0] for sample in SAMPLES.values()] + list(UNDECIDED.values())


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def hard_wrap(text, width):
    lines = text.splitlines()
    return "\n".join(line[at : at + width] for line in lines for at in range(0, len(line), width))


FORMS = {
    "ray": each_line(lambda line: f"\x1b[36m(Engine pid=7, ip=10.0.0.1)\x1b[0m {line}"),
    "docker": each_line(lambda line: f"sglang-1  | 2026-05-01T10:00:00.123456789Z {line}"),
    "journald": each_line(lambda line: f"May 01 10:00:00 node7 python3[991]: {line}"),
    "unheard-of prefix": each_line(lambda line: f"42 ~job~ {line}"),
    "json lines": each_line(lambda line: json.dumps({"log": line + "\n", "stream": "stderr"})),
    "one json record": lambda text: json.dumps({"level": "ERROR", "record": {"message": text}}),
    "repr": repr,
    "html": html.escape,
    "colour": lambda text: text.replace("=", "=\x1b[1;36m").replace(",", "\x1b[0m,"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no-break spaces": lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "gzip of utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "bzip2 --fast": lambda text: bz2.compress(text.encode(), 1),
    "utf-32": lambda text: text.encode("utf-32"),
    "rotated, so that it starts with zeros": lambda text: bytes(4099) + b"\n" + text.encode(),
    "a byte that is not UTF-8": lambda text: b"caf\xe9 " + text.encode(),
    "zstd": lambda text: packed(text.encode(), "zst"),
    "xz": lambda text: lzma.compress(text.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_the_same(form):
    for text in TEXTS:
        assert outcome(FORMS[form](text)) == outcome(text), text
    if form != "repr":
        assert read(FORMS[form](WHOLE)).boot.config == read(WHOLE).boot.config


def test_wrapping_at_any_width_reads_the_same():
    for text in TEXTS:
        if "obj=" in text:
            continue  # A logged prompt is known only by the start of its line.
        for width in range(24, 100, 5):
            wrapped = hard_wrap(text, width)
            filled = "\n".join(textwrap.fill(line, width + 30) for line in text.splitlines())
            for form in (wrapped, filled, FORMS["docker"](wrapped)):
                assert outcome(form) == outcome(text), form
    for width in range(30, 130):
        assert read(hard_wrap(WHOLE, width)).boot.config == read(WHOLE).boot.config, width


def test_a_number_split_by_an_unknown_prefix_gives_no_sum():
    text = "~a~ [mamba] total=40, available=1\n~a~ 2, evictable=28"
    assert outcome(text)[0] == "unknown"


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(skim, "_FREE_BLOCKS", 8)


def test_a_message_is_found_wherever_a_block_ends(small_blocks):
    for padding in range(0, 1024, 41):
        log = ARGUMENTS + POOLS + BATCH * 250 + "x" * padding + "\n" + LEAK + BATCH * 250
        assert outcome(log) == outcome(LEAK)
        assert read(log).boot.traffic.prefill_batches == 500


def test_a_fault_is_found_in_a_sea_of_routine_lines(small_blocks):
    sea = f"[Mem Check (BUSY)] {KV}\n" * 1500
    reading = read(sea + LEAK + sea)
    assert reading.boot.leaked_ids == (33,)
    assert "sampled" in reading.notes[0]
    assert outcome(sea + sea)[0] == "balanced"


def test_one_enormous_line_is_not_held_in_memory():
    log = LEAK.replace("None", "{" + "1234567, " * 3_000_000 + "8}").encode()
    tracemalloc.start()
    try:
        assert outcome(log) == outcome(LEAK)
        assert tracemalloc.get_traced_memory()[1] < len(log) / 3
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b" \n", "is empty"),
        (b"\x1f\x8b" + b"not gzip at all", "cannot unpack"),
        (b"\x89PNG\r\n", "a picture"),
        (b"\x28\xb5\x2f\xfd" + b"not zstd at all", "cannot unpack"),
    ],
)
def test_what_is_no_log_is_refused(data, words):
    with pytest.raises(SlotsimError, match=words):
        read(data)


def test_what_a_file_holds_counts_and_not_its_name(tmp_path):
    (tmp_path / "plain.log.gz").write_text(WHOLE)
    (tmp_path / "packed.log").write_bytes(gzip.compress(WHOLE.encode()))
    for path in tmp_path.iterdir():
        assert read_log(path, registry.dialects()).boot.leaked_ids == (33,)


def packed(data, form):
    with xopen(buffer := io.BytesIO(), "wb", format=form, threads=0) as file:
        file.write(data)
    return buffer.getvalue()


def test_a_gzip_file_that_is_still_being_written_is_read():
    reading = read(gzip.compress(WHOLE.encode())[:-8])
    assert reading.boot.leaked_ids == (33,)
    assert "cut short" in reading.notes[0]


WORDS = sorted({word.encode() for text in TEXTS for word in text.split(" ")})
ODDITIES = [b"\n", b" ", b"\xff\xfe", b"\x1f\x8b", b"9" * 5000, b'{"log": "\\ud800"}\n', b"[/b]"]
SPLICES = st.tuples(st.sampled_from(TEXTS), st.integers(0, 400), st.integers(0, 400)).map(
    lambda cut: cut[0][cut[1] :][: cut[2]].encode()
)
PIECES = st.sampled_from(WORDS) | st.sampled_from(ODDITIES) | SPLICES | st.binary(max_size=20)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.binary() | st.lists(PIECES, max_size=20).map(b"".join))
def test_any_bytes_give_a_reading_or_a_clear_error(data):
    try:
        reading = read(data)
    except SlotsimError as error:
        assert "the log" in str(error)
        return
    report = json.loads(json.dumps(reading_json(reading)))
    if report["delta"]:
        terms = report["pools"][report["pool"]]
        counts = [value for name, value in terms.items() if name not in ("delta", "leaked_ids")]
        assert sum(counts) - 2 * terms["total"] == report["delta"]
        assert (report["delta"] < 0) == (report["verdict"] == "leak")
    assert plain_text(show_reading(reading)).startswith(report["verdict"])


def test_a_compressed_pipe_whose_first_read_is_short():
    class Dripping(io.RawIOBase):
        rest = io.BytesIO(gzip.compress(LEAK.encode()))

        def readable(self):
            return True

        def readinto(self, buffer):
            return self.rest.readinto(memoryview(buffer)[:1])

    assert b"".join(blocks(io.BufferedReader(Dripping()), "pipe", [])) == LEAK.encode()
