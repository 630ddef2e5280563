"""Each rename is green with a base, and a bug beside it is red."""

import pytest
from refactors import hooked
from refactors.checkouts import Change, with_bug
from refactors.judging import NEARBY, assert_green_then_red, marked, new_failure, runs_of
from sglang_backend.planted import in_worker

from slotsim.backend.renames.outline import name_of

pytestmark = [pytest.mark.sglang, pytest.mark.slow]

ALLOC = "sglang/srt/mem_cache/allocator/token.py:TokenToKVPoolAllocator.alloc"
TURNS = 8
"""Each turn imports SGLang anew, so it renames several functions, which lie far apart."""


@pytest.mark.parametrize("turn", range(TURNS))
def test_each_hooked_function_is_renamed_in_turn(checkout, digest, turn):
    every = in_worker(hooked.hooked)
    assert len(every) > 25
    places = list(every)[turn::TURNS]
    # A feature's function may not run in this scenario, and a flush undoes a leak in it.
    inside = [place for place in places if every[place] and name_of(place) != "flush_cache"]
    change = Change()
    for mark, place in enumerate(dict.fromkeys([ALLOC, *inside]), NEARBY):
        change = with_bug(change, place, mark)
    names = {name_of(place): f"refactored_{index}" for index, place in enumerate(places)}
    for old, new in names.items():
        change.rename(old, new)
    runs = runs_of(checkout, change)
    renamed = assert_green_then_red(runs, digest, NEARBY)
    for mark in range(NEARBY + 1, NEARBY + len({ALLOC, *inside})):
        assert new_failure(runs, marked(mark)).kind == "leak"
    for place in places:
        assert name_of(renamed[place]) == names[name_of(place)]
