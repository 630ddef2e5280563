"""Probes, held against coverage.py."""

import ast

import coverage
import pytest

from slotsim.backend import probes

SAMPLE = '''\
"""A docstring, and then what must come first."""

from __future__ import annotations

import contextlib


class Pool:
    """Another."""

    size = 2

    def take(self, count):
        """And another."""
        if count > self.size:
            raise ValueError(count)
        elif count == 0:
            return []
        return [
            slot
            for slot in range(count)
        ]


def slots(pool, count):
    for slot in pool.take(count):
        if slot:
            break
        yield slot
    else:
        yield -1


def main(count):
    log = []
    try:
        log += slots(Pool(), count)
    except ValueError:
        log.append("refused")
    else:
        log.append("served")
    finally:
        log.append("done")
    while len(log) > 2:
        log.pop(0)
        continue
    with contextlib.suppress(ZeroDivisionError):
        share = 1 / count
        log.append(share)
    match count:
        case 1:
            log.append("one")
        case _:
            pass
    return log, Pool.__doc__, Pool.take.__doc__
'''


def result_of(tree, path, count):
    namespace = {}
    exec(compile(tree, path, "exec"), namespace)
    return namespace["main"](count), namespace["__doc__"]


@pytest.mark.parametrize("count", range(4))
def test_probes_see_the_statements_that_coverage_sees_and_change_nothing(tmp_path, count):
    path = str(tmp_path / "sample.py")
    (tmp_path / "sample.py").write_text(SAMPLE)
    statements = {
        node.lineno
        for node in ast.walk(ast.parse(SAMPLE))
        if isinstance(node, ast.stmt) and probes.can_be_probed(node)
    }
    tracer = coverage.Coverage(data_file=None, include=[path], config_file=False)
    with tracer.collect():
        plain = result_of(ast.parse(SAMPLE), path, count)
    traced = statements.intersection(tracer.get_data().lines(path))
    probes.take()
    assert result_of(probes.plant(ast.parse(SAMPLE), path, range(100)), path, count) == plain
    assert {line for _, line in probes.take()} == traced < statements
    assert not probes.take()


def test_only_the_chosen_statements_are_probed():
    result_of(probes.plant(ast.parse(SAMPLE), "sample.py", {15, 16}), "sample.py", 1)
    assert probes.take() == {("sample.py", 15)}


def test_a_term_is_told_when_it_decides_and_its_truth_is_asked_for_once():
    class Truth:
        def __init__(self, value):
            self.value = value

        def __bool__(self):
            asked.append(self)
            return self.value

    source = "def main(a, b, c):\n    if not (a or b) and c:\n        return 1"
    names, terms = [{}, {}], {}
    for joined, index in probes.terms_of(ast.parse(source).body[0].body[0]):
        terms[probes.deciding("t.py", joined.values[index])] = ast.unparse(joined.values[index])
    exec(source, names[0])
    exec(compile(probes.plant(ast.parse(source), "t.py", {2}), "t.py", "exec"), names[1])
    for values, deciders in [
        ((True, True, True), {"a", "not (a or b)"}),
        ((False, True, True), {"b", "not (a or b)"}),
        ((False, False, False), {"c"}),
        ((False, False, True), set()),
    ]:
        given, outcomes = list(map(Truth, values)), []
        for each in names:
            asked = []
            outcomes.append((each["main"](*given), asked))
        assert outcomes[0] == outcomes[1]
        assert {terms[each] for each in probes.take() & terms.keys()} == deciders
