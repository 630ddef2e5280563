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
