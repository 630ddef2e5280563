"""Each rename is green with a base, and a bug beside it is red."""

import pytest
from refactors import hooked
from refactors.checkouts import Change, with_bug
from refactors.judging import INSIDE, NEARBY, assert_green_then_red, runs_of
from sglang_backend.planted import in_worker

from slotsim.backend.renames.outline import name_of

pytestmark = [pytest.mark.sglang, pytest.mark.slow]

ALLOC = "sglang/srt/mem_cache/allocator/token.py:TokenToKVPoolAllocator.alloc"


def test_each_hooked_function_is_renamed_in_turn(checkout, digest):
    places = in_worker(hooked.hooked)
    assert len(places) > 25
    for index, (place, is_core) in enumerate(places.items()):
        # A feature's function may not run in this scenario, and a flush undoes a leak in it.
        is_inside = is_core and name_of(place) != "flush_cache"
        mark, name = INSIDE if is_inside else NEARBY, f"refactored_{index}"
        change = with_bug(Change(), place if is_inside else ALLOC, mark)
        change.rename(name_of(place), name)
        renamed = assert_green_then_red(runs_of(checkout, change), digest, mark)
        assert name_of(renamed[place]) == name
