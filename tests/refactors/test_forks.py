"""Each part of a fork is red until its plugin declares it, and a bug in that part stays red."""

import functools

import pytest
from msgspec.structs import replace
from refactors import fork
from sglang_backend.planted import NEWEST, in_worker
from sglang_backend.traffic import finish, scenario, submit

from slotsim.errors import SlotsimError
from slotsim.sim.workers.kept import perform

pytestmark = pytest.mark.sglang

DECLARED = replace(NEWEST, plugins=(f"{fork.__file__}:register",))
EVENTS = (submit("warm", "42*70", 2), finish("warm"), submit("next", "43*70", 5))
CASES = {model: scenario(*EVENTS, sim={"model": model}) for model in ("full", "mamba", "swa")}


def findings(target, part, *, has_bug=False, model="full"):
    return perform(target, functools.partial(fork.run, part, has_bug, CASES[model]), 120).findings


@pytest.mark.parametrize(
    ("part", "model", "kind"),
    [
        (fork.prefetch, "mamba", "lock"),
        (fork.prefetch, "swa", "lock"),
        (fork.pin, "full", "lock"),
        (fork.pin, "swa", "lock"),
        (fork.compaction, "full", "leak"),
    ],
)
def test_a_part_is_red_until_it_is_declared(part, model, kind):
    assert findings(NEWEST, part, model=model)[0].kind == kind
    assert findings(DECLARED, part, model=model) == ()


@pytest.mark.parametrize(
    ("part", "kind", "words"),
    [
        (fork.prefetch, "lock", "lock count of 1, but its holders imply 0"),
        (fork.never_released, "lock", "with all work done"),
        (fork.pin, "lock", "its holders imply"),
        (fork.compaction, "leak", "has no owner"),
    ],
)
def test_a_bug_in_a_declared_part_is_still_red(part, kind, words):
    finding = findings(DECLARED, part, has_bug=True)[0]
    assert finding.kind == kind and words in finding.message


def test_a_declared_station_is_where_its_bug_is_found():
    finding = findings(DECLARED, fork.compaction, has_bug=True)[0]
    assert (finding.station, finding.function) == ("evict", "compact")


def test_a_leak_in_a_pool_of_the_forks_own_shows_only_once_that_is_declared():
    assert findings(NEWEST, fork.adapters, has_bug=True) == ()
    assert findings(DECLARED, fork.adapters) == ()
    (finding,) = findings(DECLARED, fork.adapters, has_bug=True)
    assert (finding.kind, finding.pool, finding.requests) == ("leak", "adapter", ("warm",))


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        ("register_holder('a', 'mamb', len)", "Did you mean 'mamba'"),
        ("register_holder('a', 'kv', [1])", "read must be a function"),
        ("register_lock('a', len), register_pin('a', len)", "called 'a' already"),
        ("register_lock('a', lambda s: s.nope)", "the lock 'a' raised AttributeError"),
        ("register_pin('a', lambda s: [3])", "the pin 'a' gave a value of type int"),
        ("register_station('managers.scheduler:Scheduler.on_idle', 'evic')", "mean 'evict'"),
        ("register_station('managers.scheduler:Scheduler.nope', 'evict')", "has no sglang.srt"),
        ("register_station('managers.scheduler:Scheduler', 'evict')", "not a plain function"),
        ("register_station('compact', 'evict')", "is no place"),
        ("register_pool('kv', len, size=len, free=len)", "that no other pool has"),
        ("register_pool('a', len, size=8, free=len)", "size must be a function"),
        ("register_rename('free_pages', len)", "name the class too"),
        ("register_rename('free_pages', 3.5j)", "cannot become"),
        ("register_rename('a.b.c', 'd')", "neither a name nor"),
    ],
)
def test_a_wrong_declaration_says_what_is_wrong(declare, words):
    with pytest.raises(SlotsimError, match=words):
        in_worker(fork.declaring, declare, CASES["full"])
