"""The dialect's tables, against the published releases themselves."""

import re

import pytest
from logs.log_samples import read
from logs.published import FOLDER, ask_parser, guards_table, is_known_alone, raises_of
from packaging.version import Version

from slotsim.backend.sglang.dialect.arguments import is_kept
from slotsim.backend.sglang.dialect.command import parser
from slotsim.backend.sglang.record import RECORD

pytestmark = [pytest.mark.sglang, pytest.mark.slow]

STALE = "run python tests/logs/published.py"
NUMBERS = ("24", "-1", "1_024", "0.5", "8k", "8K", "8Ki", "8ki", "1.5k", "1.5Ki", "2M", "2m", "1e3")


def flags_of(release):
    rows = [line.split() for line in (FOLDER / "flags.txt").read_text().splitlines()]
    spans = ((*map(Version, row[0].split("-")), row[1:]) for row in rows)
    return [row for first, last, row in spans if first <= Version(release) <= last]


def commands_for(spelling, takes, reads):
    values = reads.split("|")[1:] or (NUMBERS if reads != "text" else ())
    if takes == "0":
        return [[spelling[:end]] for end in range(4, len(spelling) + 1)]
    short = [[spelling[:end], *values[:1]] for end in range(4, len(spelling)) if values]
    return short + [[spelling, value] for value in values] + [[f"{spelling}={v}"] for v in values]


@pytest.mark.parametrize("release", RECORD.releases[::3])
def test_flags_are_read_as_the_release_s_own_parser_reads_them(release):
    flags = flags_of(release)
    kept = [row for row in flags if is_kept(row[1]) and row[2] in "01" and row[3] != "ignored"]
    commands = [(row[1], one) for row in kept for one in commands_for(row[0], *row[2:])]
    real = ask_parser(release, [words for _, words in commands])
    assert sorted(real["flags"]) == sorted(flags), STALE
    compared = 0
    for (name, words), answer in zip(commands, real["answers"], strict=True):
        ours = read(f"sglang serve m {' '.join(words)}").boot
        if answer is None and words[-1] in NUMBERS[1:]:
            assert (ours.config, ours.unread_arguments) == ({}, (name,)), words
        # A short form may mean another flag in another release, and is then named.
        elif answer and name in answer and not any("is short for" in one for one in ours.notes):
            newest = parser().meanings(words[0].partition("=")[0])[-1].name
            is_plain = not isinstance(answer[name], str) or newest in ours.config
            assert ours.config == ({newest: answer[name]} if is_plain else {}), words
            compared += 1
    assert compared > 1000


def test_the_table_of_guards_is_that_of_the_sources():
    assert guards_table() == (FOLDER / "guards.txt").read_text(), STALE


@pytest.mark.parametrize("release", RECORD.releases)
def test_no_raise_or_assertion_of_the_pool_code_reads_as_unknown(release):
    # A balance check's message is nothing without its counts, and has samples of its own.
    raises = [one for one in raises_of(release) if "leak detected" not in one.message.lower()]
    # Nor is a missing package or a lost connection a pool's fault.
    raises = [one for one in raises if not re.match("Import|ModuleNot|Connection", one.exception)]
    assert len(raises) > 500
    for one in raises:
        message = one.message.replace("*", "7")
        error = f"{one.exception}: {message}" if message else one.exception
        frame = f'  File "/app/{one.file}", line {one.line}, in {one.function}\n    {one.source}\n'
        for log in (frame + error, *[error] * is_known_alone(one.message)):
            boot = read(f"sglang=={release}\n{log}").boot
            assert (boot.faulty, boot.release) == (True, release), log
