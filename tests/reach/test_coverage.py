"""Coverage by probes or by `sys.monitoring`, whichever this Python has."""

import ast
import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

from slotsim.backend import edits, probes
from slotsim.backend.code import Code
from slotsim.backend.coverage.points import points_of
from slotsim.backend.coverage.watch import the_watch

TEXT = Path(__file__).with_name("sample.py").read_text()
POINTS = points_of(ast.parse(TEXT), "sample.py")


@pytest.fixture
def sample(tmp_path, monkeypatch):
    path = shutil.copy(Path(__file__).with_name("sample.py"), tmp_path)
    spec = importlib.util.spec_from_file_location("reach_sample", path)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, spec.name, module)
    spec.loader.exec_module(module)
    module.code = Code(tmp_path.resolve(), "", "sample.py", ("",))
    return module


def steps(calls):
    probes.take_hits()
    return [(value, probes.take_hits()) for value in calls]


def described(hits):
    return {
        ast.unparse(point.statement).split("\n")[0] + ("" if point.lines else " failed")
        for point in map(POINTS.get, hits)
    }


def traced_lines(calls):
    lines = set()

    def see(frame, event, _):
        if frame.f_code.co_filename.endswith("sample.py"):
            lines.add(frame.f_lineno)
            return see
        return None

    theirs = sys.gettrace()
    sys.settrace(see)
    try:
        list(calls)
    finally:
        sys.settrace(theirs)
    return lines


@pytest.mark.parametrize("n", range(7))
def test_each_step_hits_the_same_points_on_every_python(sample, n):
    tree, names = ast.parse(TEXT), {}
    found = points_of(tree, "sample.py").items()
    before = {point.statement: number for number, point in found if point.lines}
    otherwise = {point.statement: number for number, point in found if not point.lines}
    exec(compile(probes.mark(tree, before, otherwise), "marked", "exec"), names)
    with the_watch().on(sample.code):
        watched = steps(sample.calls(n))
    expected = steps(names["calls"](n))
    assert [described(hits) for _, hits in watched] == [described(hits) for _, hits in expected]
    assert watched == expected


@pytest.mark.parametrize("n", range(7))
def test_a_statement_is_hit_when_a_tracer_sees_it(sample, n):
    with the_watch().on(sample.code):
        hits = frozenset().union(*(hits for _, hits in steps(sample.calls(n))))
    lines = traced_lines(sample.calls(n))
    starts = {number: point.statement for number, point in POINTS.items() if point.lines}
    seen = {
        number
        for number, statement in starts.items()
        if lines & set(range(statement.lineno, statement.end_lineno + 1))
    }
    assert hits & starts.keys() == seen < starts.keys()


def test_a_give_back_after_a_raise_and_a_guard_that_raises_are_not_hit(sample):
    with the_watch().on(sample.code):
        ((_, raised),), ((_, plain),) = (steps(map(sample.failures, [n])) for n in (2, 0))
    wanted = {"free(share)", "if {0: 0, 1: 1}[n]: failed"}
    assert wanted <= described(plain) and not wanted & described(raised)


def test_the_functions_have_their_own_code_again_afterwards(sample):
    code = sample.guards.__code__
    with pytest.raises(TypeError), the_watch().on(sample.code):
        sample.guards(None)
    assert sample.guards.__code__ is code


def test_an_edited_function_stays_edited_and_is_covered_once_it_is_not(sample):
    edit = edits.Edit(file="sample.py", old="return 2", new="return 22")
    with edits.swapped(edits.swaps_for([edit])), the_watch().on(sample.code):
        assert steps(map(sample.guards, [2])) == [(22, frozenset())]
    with the_watch().on(sample.code):
        ((value, hits),) = steps(map(sample.guards, [2]))
    assert value == 2 and "return 2" in described(hits)


def test_a_cache_that_fills_shows_in_the_history(sample):
    with the_watch().on(sample.code):
        histories = [(sample.once(1), the_watch().history())[1] for _ in range(2)]
        sample.once(2)
        assert histories[0] == histories[1] != the_watch().history()
