"""Draw the held-out faults, each with a shrunk scenario that shows it. It adds to their list.

    python benchmarks/suspects/draw.py [PATTERN]

Small edits are made by rule at the statements that clean scenarios reach, and tried in the order
of a hash. Each that fails is kept, until its kind of finding has its share. One is passed over if
a fault for tuning is of the same kind and at the same line. Nothing here looks at suspects.

The rare kinds fill slowly. With a pattern, such as `lock|_size|budget`, only the statements that
match it are edited.

Once their suspects have been studied, move the faults to tuning.toml and draw again.
"""

import ast
import gc
import hashlib
import itertools
import json
import linecache
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

from faults import HERE, Edit, Fault, read_faults
from msgspec.structs import replace

from slotsim.backend.edits import swapped
from slotsim.backend.loading import load
from slotsim.backend.protocol import Engine, Target
from slotsim.backend.sites import short_path
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.latencies import Latencies
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import HOST_CACHE
from slotsim.scenarios.simpler import PASSES, size_of
from slotsim.scenarios.writer import dumps
from slotsim.sim.blame import source
from slotsim.sim.blame.facts import brief
from slotsim.sim.loops import Advance, Loop, Signal
from slotsim.sim.results import Result
from slotsim.sim.runner import execute
from slotsim.sim.search.plan import space_for
from slotsim.sim.search.store import as_saved
from slotsim.sim.workers.inline import InlineWorkers
from slotsim.sim.workers.watchdog import under_watch

TARGET = Target(backend="sglang", engine="1.0.1")
SCENARIO_COUNT, TRIES, SHRINK_TRIES, MOST_CANDIDATES = 100, 4, 50, 1200
SHARES = {"leak": 13, "lock": 8, "crash": 5, "counter": 4, "stall": 4}
SHARES |= {"double-owner": 4, "double-free": 4, "content": 5, "output": 3}
MOST_FAULTS, MOST_IN_A_FUNCTION = 42, 2
FOLDERS = re.compile(r"sglang/srt/(managers|mem_cache|session)/")
GIVES_BACK = re.compile(r"_?(free|release|dec_\w*lock|unlock|relinquish)(_|$)")
OWNS = re.compile(r"kv|mamba|slot|lock|prefix|page|swa|window|track|evict|alloc|free|budget|rem_")
ASIDE = re.compile(r"logger|metric|stats|time|event|logprob|trace|observ")


class Candidate(NamedTuple):
    operator: str
    function: FunctionType
    statement: ast.stmt
    node: ast.stmt | ast.expr
    text: str


def variations(statement: ast.stmt) -> Iterator[tuple[str, ast.stmt | ast.expr, str]]:
    """Each operator's name, the node that it replaces, and the new text."""
    whole = ast.unparse(statement.test if isinstance(statement, ast.If) else statement)
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        if GIVES_BACK.match(ast.unparse(statement.value.func).rpartition(".")[2]):
            yield "drop-give-back", statement, "pass"
            yield "give-back-twice", statement, f"{whole}; {whole}"
        elif OWNS.search(whole) and not ASIDE.search(whole):
            yield "drop-call", statement, "pass"
    if ASIDE.search(whole) or not OWNS.search(whole):
        return
    if isinstance(statement, ast.If):
        test = statement.test
        yield from (("force-guard", test, value) for value in ("True", "False"))
        for term in test.values if isinstance(test, ast.BoolOp) else [test]:
            yield "negate", term, f"(not ({ast.unparse(term)}))"
    elif isinstance(statement, ast.Assign | ast.AugAssign):
        target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
        if isinstance(target, ast.Attribute | ast.Subscript):
            yield "drop-store", statement, "pass"
        if re.search(r"(len|size|tokens|end|start|pos|depth)$", ast.unparse(target)):
            for shift in ("+ 1", "- 1"):
                yield "off-by-one", statement.value, f"({ast.unparse(statement.value)}) {shift}"


def edited_lines(candidate: Candidate) -> list[str]:
    """The whole file. A dropped statement leaves `pass` only in a block that would be empty."""
    code, node = candidate.function.__code__, candidate.node
    lines = list(linecache.getlines(code.co_filename))
    first, last = node.lineno - 1, (node.end_lineno or 0) - 1
    before = lines[first].encode()[: node.col_offset].decode()
    after = lines[last].encode()[node.end_col_offset :].decode()
    parents = [source.parse(code), *source.statements_of(code).values()]
    blocks = (block for parent in parents if parent for block in source.blocks_in(parent))
    has_siblings = any(
        len(b) > 1 and node.lineno in [getattr(s, "lineno", 0) for s in b] for b in blocks
    )
    is_deleted = candidate.text == "pass" and has_siblings
    lines[first : last + 1] = [] if is_deleted else [before + candidate.text + after]
    return lines


def code_with(candidate: Candidate) -> CodeType:
    code = candidate.function.__code__
    definition: Any = source.parse(code)
    parsed: Any = ast.parse(candidate.text).body
    new = parsed if isinstance(candidate.node, ast.stmt) else parsed[0].value

    class Replace(ast.NodeTransformer):
        def visit(self, node: Any) -> Any:
            keys = ("__class__", "lineno", "col_offset", "end_lineno", "end_col_offset")
            is_it = all(getattr(node, key, 0) == getattr(candidate.node, key) for key in keys)
            return new if is_it else self.generic_visit(node)

    return source.compiled(Replace().visit(definition), code)


def edit_of(candidate: Candidate) -> Edit:
    """With as many lines before it as make its text the only one."""
    path, node = candidate.function.__code__.co_filename, candidate.node
    old, new, last = linecache.getlines(path), edited_lines(candidate), node.end_lineno or 0
    first = next(
        at for at in range(node.lineno - 1, 0, -1) if "".join(old).count("".join(old[at:last])) == 1
    )
    kept = new[first : last + len(new) - len(old)]
    return Edit(short_path(path), "".join(old[first:last]), "".join(kept))


def attempt(engine: Engine, scenario: Scenario, advance: Advance = Loop.step) -> Result | None:
    gc.collect()
    gc.freeze()  # SGLang collects at each start, and would go through all that we have kept.
    try:
        result = under_watch(lambda: execute(scenario, engine, advance=advance), 3.0)
    except Exception:  # The engine refuses its settings, or the edit has broken the census.
        return None
    return result if isinstance(result, Result) else None


def survey(engine: Engine, space: Space) -> dict[tuple[FunctionType, int], list[Scenario]]:
    """The clean scenarios that reach each line, the shortest first."""
    ran: set[tuple[int, int]] = set()
    functions: dict[int, FunctionType | None] = {}  # By the code's id, since its hash is slow.

    def see_line(frame: FrameType, _event: str, _value: object) -> Any:
        ran.add((id(frame.f_code), frame.f_lineno))
        return see_line

    def see_call(frame: FrameType, _event: str, _value: object) -> Any:
        code = frame.f_code
        if id(code) not in functions:
            is_wanted = FOLDERS.search(code.co_filename) and code.co_name != "__init__"
            functions[id(code)] = source.function_of(code, frame.f_globals) if is_wanted else None
        return functions[id(code)] and see_line

    def advance(loop: Loop, now_ms: float) -> Signal:
        sys.settrace(see_call)
        try:
            return loop.step(now_ms)
        finally:
            sys.settrace(None)

    runs = []
    for number in range(SCENARIO_COUNT):
        scenario = draw_scenario(seeded(15, number), space)
        # The first release has no latencies, and a fault in the Python core must be run.
        sim = replace(scenario.sim, latency_ms=Latencies(), tree_core="python")
        scenario, _ = replace(scenario, sim=sim), ran.clear()
        result = attempt(engine, scenario, advance)
        if result and not result.findings:
            runs.append((result.steps, number, scenario, set(ran)))
    reaching = defaultdict(list)
    for _, _, scenario, lines in sorted(runs):
        for code, line in lines:
            reaching[functions[code], line].append(scenario)
    return reaching  # type: ignore[return-value]


def shrunk(engine: Engine, space: Space, scenario: Scenario, result: Result) -> Scenario:
    cause, tried = result.findings[0].cause, set[str]()
    for simplify in (*PASSES, *PASSES):
        smaller = simplify(scenario, space)
        while len(tried) < SHRINK_TRIES and (each := next(smaller, None)) is not None:
            if each.events and size_of(each) < size_of(scenario) and dumps(each) not in tried:
                tried.add(dumps(each))
                again = attempt(engine, each)
                if again and again.findings and again.findings[0].cause == cause:
                    scenario, result, smaller = each, again, simplify(each, space)
    return as_saved(scenario, TARGET, result, result.findings[0])


def in_order(reaching: dict[tuple[FunctionType, int], list[Scenario]]) -> Iterator[Candidate]:
    """One of each operator in turn."""
    by_operator = defaultdict(list)
    for function, line in reaching:
        statement = source.statements_of(function.__code__).get(line)
        for operator, node, text in (
            variations(statement) if statement and statement.lineno == line else ()
        ):
            by_operator[operator].append(Candidate(operator, function, statement, node, text))
    rows = [sorted(by_operator[operator], key=hash_of) for operator in sorted(by_operator)]
    return (each for column in itertools.zip_longest(*rows) for each in column if each)


def hash_of(each: Candidate) -> str:
    words = f"{each.function.__qualname__} {each.node.lineno} {each.node.col_offset} {each.text}"
    return hashlib.sha256(words.encode()).hexdigest()


def is_at(candidate: Candidate, edit: Edit) -> bool:
    path = candidate.function.__code__.co_filename
    before, found, _ = "".join(linecache.getlines(path)).partition(edit.old)
    if short_path(path) != edit.file or not found:
        return False
    first = before.count("\n") + 1
    last = first + edit.old.rstrip("\n").count("\n")
    return candidate.statement.lineno <= last and first <= (candidate.node.end_lineno or 0)


def write(name: str, faults: list[Fault]) -> None:
    lines = ["# Faults to plant in SGLang 1.0.1, each with a scenario that shows it. See draw.py."]
    for fault in faults:
        keys = ("name", "operator", "kind", "function")
        lines += ["", "[[faults]]", *(f'{key} = "{getattr(fault, key)}"' for key in keys)]
        lines += [f"witness = '''\n{fault.witness}'''"]
        for edit in fault.edits:
            lines += [
                "[[faults.edits]]",
                *(f"{k} = {json.dumps(getattr(edit, k))}" for k in Edit.__struct_fields__),
            ]
    (HERE / f"{name}.toml").write_text("\n".join([*lines, ""]))


def main(pattern: str = "") -> None:
    engine = load(TARGET)
    plain = Space(held={"tree_core": "python"}, absent=frozenset({HOST_CACHE, "store"}))
    space = space_for(InlineWorkers(TARGET, engine), plain)
    reaching, faults, tuning = survey(engine, space), read_faults("held-out"), read_faults("tuning")
    counts = Counter(key for each in faults for key in (each.kind, each.function))
    wanted = (c for c in in_order(reaching) if re.search(pattern, brief(c.statement, 500)))
    for number, candidate in enumerate(itertools.islice(wanted, MOST_CANDIDATES)):
        function, scenarios = (
            candidate.function,
            reaching[candidate.function, candidate.statement.lineno],
        )
        mark = hash_of(candidate)[:6]
        is_drawn = any(mark in each.name for each in (*tuning, *faults))
        if is_drawn or counts[function.__name__] >= MOST_IN_A_FUNCTION:
            continue
        with swapped([(function, code_with(candidate))]):
            spread = scenarios[: len(scenarios) * 2 // 3 + 3]
            results = (
                (each, attempt(engine, each)) for each in spread[:: len(spread) // TRIES + 1]
            )
            failing = next(((s, r) for s, r in results if r is None or r.findings), None)
            kind = failing[1].findings[0].kind if failing and failing[1] else ""
            alike = (edit for each in tuning if each.kind == kind for edit in each.edits)
            if counts[kind] >= SHARES.get(kind, 0) or any(is_at(candidate, e) for e in alike):
                continue
            witness = shrunk(engine, space, *failing)  # type: ignore[misc]
        if (control := attempt(engine, witness)) is None or control.findings:
            continue
        name, text, edits = f"{kind}-{mark}", dumps(replace(witness, title="")), edit_of(candidate)
        faults.append(Fault(name, candidate.operator, kind, function.__name__, text, (edits,)))
        counts.update((kind, function.__name__))
        write("held-out", sorted(faults, key=lambda fault: fault.name))
        print(f"{name}: candidate {number}, after {time.process_time():.0f} s", flush=True)
        if len(faults) == MOST_FAULTS:
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
