"""Clues from a value that is worked out or passed in, and then never used."""

import ast
from collections.abc import Iterator

from slotsim.sim.blame.clues import Clue
from slotsim.sim.blame.facts import facts_of
from slotsim.sim.blame.scene import Scene
from slotsim.sim.blame.source import after, walk
from slotsim.sim.blame.trace import Act, Call


def unused_clues(scene: Scene) -> Iterator[Clue]:
    calls = dict.fromkeys(act.call for act in reversed(scene.acts))
    seen = set()
    for call in calls:
        is_close = call.acts[-1].step in scene.steps
        path = (id(call.code), *(act.statement.lineno for act in call.acts))
        if path in seen or call.is_empty or not (call.has_returned or is_close):
            continue
        seen.add(path)
        held = scene.watch.hands.get(call, ()) if scene.watch else ()
        for act, name, is_argument in _unused(call):
            weight = (0.15 if is_argument else 0.8) * (1 if is_close else 0.5)
            why = f"`{name}` is {'passed in' if is_argument else 'worked out'}, and never used"
            if scene.watch and name in held:
                weight, why = (
                    weight + 0.6,
                    f"`{name}` has {scene.watch.subject.name}, and is never used",
                )
            yield Clue("unused", act, weight, why)


def _unused(call: Call) -> Iterator[tuple[Act, str, bool]]:
    code, statements = call.code, list(dict.fromkeys(call.statements.values()))
    read_anywhere = frozenset().union(*(facts_of(each).reads for each in statements))
    for name in call.parameters:
        if name not in read_anywhere and name not in ("self", "cls") and name[0] != "_":
            yield call.acts[0], name, True
    read_later: set[str] = set()
    for act in reversed(call.acts):
        facts = facts_of(act.statement)
        if isinstance(act.statement, ast.Assign) and facts.reads:
            for name in sorted(facts.sets - read_later):
                is_local = name in code.co_varnames and name[0] != "_" and name not in facts.reads
                if is_local and not _may_be_read(name, act.statement, statements):
                    yield act, name, False
        read_later |= facts.reads


def _may_be_read(name: str, setter: ast.stmt, statements: list[ast.stmt]) -> bool:
    """On another path, before the name is set again. A loop's next round counts too."""
    for later in after(setter, statements):
        users = (one for one in walk([later]) if name in facts_of(one).reads | facts_of(one).sets)
        first = next(users, None)
        if first is not None and name in facts_of(first).reads:
            return True
        if first is later or isinstance(later, ast.Return | ast.Raise):
            return False
    return False
