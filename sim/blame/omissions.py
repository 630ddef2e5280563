"""Clues to a statement that never ran. It has no line, but it leaves marks around its place."""

import ast
from collections.abc import Callable, Iterator

from slotsim.sim.blame.clues import Clue
from slotsim.sim.blame.facts import (
    ENDS_A_HOLDER,
    brief,
    calls_in,
    facts_of,
    frees,
    gives_back,
    unlocks,
)
from slotsim.sim.blame.scene import Scene
from slotsim.sim.blame.source import blocks_in, walk
from slotsim.sim.blame.trace import Act, Call
from slotsim.sim.blame.watch import Watch


def lacks_give_back(watch: Watch) -> bool:
    """Whether a free or an unlock is missing, as opposed to one too many."""
    excess = watch.changes[-1].after.excess if watch.changes else 0
    return {"slot": excess <= 0, "lock": excess >= 0, "total": False}[watch.subject.sort]


def give_back_clues(scene: Scene, watch: Watch) -> Iterator[Clue]:
    is_wanted = unlocks if watch.subject.sort == "lock" else frees
    for act in scene.close_acts:
        yield from _guard_clue(act, is_wanted)
    for call in dict.fromkeys(act.call for act in scene.close_acts):
        callees, last = [each for act in call.acts for each in act.callees], call.acts[-1]
        held = watch.hands.get(call)
        if held and not any(each in watch.hands and gives_back(each.name) for each in callees):
            is_under = any(gives_back(act.call.name) for act in last.stack())
            weight = 0.9 if gives_back(call.name) else 0.3 if is_under else 0.15
            why = f"it has {watch.subject.name} in `{min(held)}`, and passes it to no free"
            yield Clue("hand", last, weight, why)
        if call in watch.givers or not call.has_returned:
            continue
        is_last = not any(is_wanted(each.name) for each in callees)
        if is_wanted(call.name):
            weight = 0.3 if not is_last else 0.6 if _may_have_had_nothing(call) else 1.0
            yield Clue(
                "idle", last, weight, "it is called to give something back, and gives nothing"
            )
        elif is_wanted is unlocks and is_last and ENDS_A_HOLDER.search(call.name):
            yield Clue(
                "idle", last, 0.7 if callees else 0.3, "it lets a holder go, and releases no lock"
            )


def _guard_clue(act: Act, is_wanted: Callable[[str], bool]) -> Iterator[Clue]:
    for statement, name in calls_in(_untaken(act)):
        if is_wanted(name):
            why = f"{brief(act.statement)} was {str(act.entered_body).lower()}, so line "
            yield Clue(
                "guard", act, 0.3, f"{why}{statement.lineno} did not run: {brief(statement)}"
            )
            return


def _may_have_had_nothing(call: Call) -> bool:
    """Whether its last act was to find that there is nothing to do."""
    last = call.acts[-1].statement
    if isinstance(last, ast.Return):
        return len(call.acts) > 1 and call.acts[-2].entered_body
    return isinstance(last, ast.If | ast.For)


def unused_clues(scene: Scene) -> Iterator[Clue]:
    """A value that is worked out or passed in, and then never used, was meant for something."""
    calls = dict.fromkeys(act.call for act in reversed(scene.acts))
    seen = set()
    for call in calls:
        is_close = call.acts[-1].step in scene.steps
        path = (id(call.code), *(act.statement.lineno for act in call.acts))
        if path in seen or not (call.has_returned or is_close):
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
    for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        if name not in read_anywhere and name not in ("self", "cls") and name[0] != "_":
            yield call.acts[0], name, True
    read_later: set[str] = set()
    for act in reversed(call.acts):
        facts = facts_of(act.statement)
        if isinstance(act.statement, ast.Assign):
            for name in sorted(facts.sets - read_later):
                is_local = name in code.co_varnames and name[0] != "_" and name not in facts.reads
                if is_local and not _may_be_read(name, act.statement, statements):
                    yield act, name, False
        read_later |= facts.reads


def _may_be_read(name: str, setter: ast.stmt, statements: list[ast.stmt]) -> bool:
    """On another path, before the name is set again. A loop's next round counts too."""
    for later in _after(setter, statements):
        parts = list(walk([later]))
        first = next(
            (each for each in parts if name in facts_of(each).reads | facts_of(each).sets), None
        )
        if first is not None and name in facts_of(first).reads:
            return True
        if (
            first is not None
            and first is not later
            and any(name in facts_of(p).reads for p in parts)
        ):
            continue
        if first is later or isinstance(later, ast.Return | ast.Raise):
            return False
    return False


def _after(
    statement: ast.stmt, statements: list[ast.stmt], *, outward: bool = True
) -> Iterator[ast.stmt]:
    """The rest of its block, and then of each block around that."""
    for parent in statements:
        for block in blocks_in(parent):
            if statement in block:
                yield from block[block.index(statement) + 1 :]
                if outward:
                    yield from [parent] * isinstance(parent, ast.For | ast.While)
                    yield from _after(parent, statements)
                return
    yield from (
        each
        for each in statements
        if each.lineno > (statement.end_lineno or 0) and each.col_offset <= statement.col_offset
    )


def _untaken(act: Act) -> list[ast.stmt]:
    """The statements that a guard's other outcome would have led to."""
    guard = act.statement
    if not isinstance(guard, ast.If):
        return []
    taken, other = (guard.body, guard.orelse) if act.entered_body else (guard.orelse, guard.body)
    if taken and isinstance(taken[-1], ast.Return | ast.Continue | ast.Break):
        statements = list(dict.fromkeys(act.call.statements.values()))
        return [*other, *_after(guard, statements, outward=False)]
    return other
