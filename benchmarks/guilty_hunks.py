"""How often the right hunk is first, when a planted fault is one of several hunks of a change.

    python benchmarks/guilty_hunks.py tuning|held-out [NAME ...]

Each fault of that list in suspects/ is mixed with harmless hunks, chosen by a hash of its name: up
to two in its own function, one elsewhere in its file, some in other functions that run in the
failing step, a new import, and one of the gate's harmless changes, most of which move timing.
The change is planted in one loaded SGLang, to save an import for each.
"""

import ast
import gc
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from gate.checkout import changes_in
from suspects.faults import Edit, Fault, planted, read_faults

import slotsim
from slotsim.backend.code import code_of
from slotsim.backend.loading import load
from slotsim.backend.protocol import Engine, File, Target
from slotsim.scenarios.generate.neighbours import neighbours
from slotsim.scenarios.generate.space import Space
from slotsim.sim.gate.base import Sides
from slotsim.sim.gate.comparison import ChangedFile, Comparison, Side
from slotsim.sim.hunks.diff import Source
from slotsim.sim.hunks.guilt import Hunks
from slotsim.sim.hunks.jobs import reach_of
from slotsim.sim.hunks.records import Guilty
from slotsim.sim.mutation.functions import functions_in, span
from slotsim.sim.novelty.likeness import is_alike
from slotsim.sim.runner import execute
from slotsim.sim.search.campaign import Discovery
from slotsim.sim.search.plan import space_for
from slotsim.sim.search.trials import try_each
from slotsim.sim.workers.inline import InlineWorkers
from slotsim.sim.workers.local import LocalWorkers
from slotsim.sim.workers.protocol import Workers

BASE = Target(backend="sglang", engine="1.0.1")
CODE = code_of(BASE)
OWNERSHIP = {str(path) for top in CODE.ownership for path in (CODE.root / top).rglob("*.py")}
REWRITES = 5

Texts = dict[str, str]
"""The changed files, by their paths under the root."""


def edited(texts: Texts, edits: tuple[Edit, ...]) -> Texts | None:
    texts = dict(texts)
    for edit in edits:
        text = texts.get(edit.file) or original(edit.file)
        if text.count(edit.old) != 1:
            return None
        texts[edit.file] = text.replace(edit.old, edit.new)
    return texts


def original(file: str) -> str:
    return (CODE.root / file).read_text()


def files_of(texts: Texts) -> tuple[ChangedFile, ...]:
    return tuple(
        ChangedFile(str(CODE.root / file), file, original(file), text)
        for file, text in sorted(texts.items())
    )


def as_edits(texts: Texts) -> list[Edit]:
    return [Edit(file, original(file), text) for file, text in texts.items()]


def rewrites(text: str) -> Iterator[tuple[str, int, str]]:
    """Each statement of one line that can be put another way: its function, line and new text."""
    lines = text.split("\n")
    for name, function in functions_in(ast.parse(text)):
        for node in ast.walk(function):
            line = lines[node.lineno - 1] if isinstance(node, ast.stmt) else ""
            indent = line[: len(line) - len(line.lstrip())]
            if not line or node.col_offset != len(indent) or node.lineno == span(function)[0]:
                continue
            if isinstance(node, ast.If) and line.endswith(f"if {ast.unparse(node.test)}:"):
                keyword = line.split()[0]
                yield name, node.lineno, f"{indent}{keyword} bool({ast.unparse(node.test)}):"
            elif node.lineno != node.end_lineno:
                continue
            elif isinstance(node, ast.Return | ast.Assign) and node.value:
                start = line[: node.value.col_offset]
                yield name, node.lineno, f"{indent}made_ = {ast.unparse(node.value)}\n{start}made_"
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                yield name, node.lineno, f"{indent}_ignored = {line.lstrip()}"


def with_rewrites(
    texts: Texts, fault: Fault, steps: Mapping[str, Mapping[int, int]], last: int
) -> Texts:
    dice, texts, home = random.Random(fault.name), dict(texts), fault.edits[0].file
    ran = {str(Path(path).relative_to(CODE.root)): lines for path, lines in steps.items()}
    others = sorted(file for file in ran if file != home and max(ran[file].values()) >= last)
    chosen: dict[str, dict[int, str]] = {}

    def choose(file: str, count: int, fits: Callable[[str, int], bool]) -> None:
        text = texts.setdefault(file, original(file))
        taken = chosen.setdefault(file, {})
        pieces = Source(files_of({file: text})[0]).pieces
        near = {line for each in pieces for line in range(each.new.start, each.new.stop + 2)}
        found = [each for each in rewrites(text) if fits(each[0].rpartition(".")[2], each[1])]
        for _, line, new in dice.sample(found, len(found)):
            if count and line not in near and not {line - 1, line, line + 1} & taken.keys():
                taken[line], count = new, count - 1

    choose(home, 2, lambda name, _: name == fault.function)
    choose(home, 1, lambda name, line: name != fault.function and line in ran.get(home, ()))
    for file in dice.sample(others, len(others)):
        if sum(map(len, chosen.values())) < REWRITES:
            choose(file, 1, lambda _, line, file=file: ran[file].get(line, 0) >= last)
    for file, taken in chosen.items():
        lines = enumerate(texts[file].split("\n"), 1)
        texts[file] = "\n".join(taken.get(number, line) for number, line in lines)
    texts[home] += "\nimport itertools as _itertools\n"
    return {file: text for file, text in texts.items() if text != original(file)}


def guilty_of(fault: Fault, engine: Engine, base: Workers) -> tuple[Guilty | None, bool]:
    """Also whether one of the gate's harmless changes is in it. One that hides the fault is not."""
    scenario, alone = slotsim.loads(fault.witness), edited({}, fault.edits) or {}
    with planted(as_edits(alone)):
        first = execute(scenario, engine).findings[0]
    plain = [c for c in changes_in("changes") if c.harmless and "def " not in str(c.edits)]
    moved = edited(alone, random.Random(fault.name).choice(plain).edits)
    for texts in filter(None, (moved, alone)):
        with planted(as_edits(texts)):
            findings = execute(scenario, engine).findings
            if findings and is_alike(findings[0], first):
                steps = reach_of(OWNERSHIP, scenario, engine).steps
                break
    files = files_of(with_rewrites(texts, fault, steps, findings[0].step))
    change = Target(
        backend="sglang", engine="1.0.1", files=tuple(File(f.path, f.after) for f in files)
    )
    comparison = Comparison(base=Side("1.0.1"), change=Side(fault.name))
    sides = Sides(change=change, base=BASE, comparison=comparison, files=files)
    with planted(as_edits({file.shown: file.after or "" for file in files})):
        result, workers = execute(scenario, engine), InlineWorkers(change, engine)
        found = Discovery(finding=result.findings[0], scenario=scenario, result=result)
        hunks = Hunks(sides, lambda: workers, lambda each: [*try_each(base, [each])].pop().result)
        nearby = neighbours(scenario, space_for(workers, Space()))
        return hunks.guilty(found, nearby), texts is moved


def is_right(guilty: Guilty | None, fault: Fault) -> bool:
    """The first hunk adds and removes just the lines that one of the fault's hunks does."""
    if guilty is None or guilty.outcome != "found":
        return False
    shown = [line for line in guilty.hunks[0].diff.split("\n")[3:] if line[:1] in ("+", "-")]
    pieces = (p for file in files_of(edited({}, fault.edits) or {}) for p in Source(file).pieces)
    return any(
        shown == [*(f"-{line}" for line in each.removed), *(f"+{line}" for line in each.added)]
        for each in pieces
    )


def main(half: str, *names: str) -> None:
    faults = [each for each in read_faults(half) if each.name in (names or [each.name])]
    right = 0
    with LocalWorkers(BASE) as base:
        engine = load(BASE)
        for fault in faults:
            gc.freeze()  # SGLang collects at each start, and would go through all that we keep.
            guilty, is_moved = guilty_of(fault, engine, base)
            right += is_right(guilty, fault)
            facts = guilty and (
                f"{guilty.outcome} {guilty.count} of {guilty.total} in {guilty.tries} tries, "
                f"{len(guilty.rivals)} rivals. {guilty.why}"
            )
            verdict = "right" if is_right(guilty, fault) else "WRONG"
            print(f"{verdict} {fault.name:40} {'+ gate change' * is_moved:14} {facts}", flush=True)
            if guilty and guilty.hunks and not is_right(guilty, fault):
                print(guilty.hunks[0].diff)
    print(f"{half}: the right hunk is first for {right} of {len(faults)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
