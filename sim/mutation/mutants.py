"""Turn a fix into its mutants, and say which of its lines got none."""

import ast
import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from slotsim.sim.mutation.fix import Change, Fix
from slotsim.sim.mutation.functions import (
    Definition,
    functions_in,
    is_docstring,
    last_line,
    parse_function,
    parse_module,
    span,
)
from slotsim.sim.mutation.modules import shown_path
from slotsim.sim.mutation.operators import Edit, edits_of
from slotsim.sim.mutation.patches import Hunk, lines_of, text_of
from slotsim.sim.mutation.records import Mutant, Swap, Unmutated

_PRAGMA = "pragma: no mutate"


def mutants_of(fix: Fix) -> tuple[list[Mutant], list[Unmutated]]:
    mutants: list[Mutant] = []
    unmutated: list[Unmutated] = []
    for change in fix.changes:
        module = _Module(change)
        undone = (module.undo(hunk, fix) for hunk in change.hunks)
        own = [*module.edited(), *filter(None, undone)]
        mutants += sorted(own, key=lambda mutant: int(mutant.site.rpartition(":")[2]))
        unmutated += module.unmutated()
    return list(_named_apart(mutants)), unmutated


def mutated_text(change: Change, mutant: Mutant) -> str:
    lines = lines_of(change.after)
    start, end, new = mutant.edit
    return text_of([*lines[:start], *new, *lines[end:]])


class _Module:
    def __init__(self, change: Change) -> None:
        self._change = change
        self._path = shown_path(change.module)
        self._lines = lines_of(change.after)
        self._tree = parse_module(change.after, self._path)
        self._functions = list(functions_in(self._tree))
        self._mutated_lines: set[int] = set()

    def edited(self) -> Iterator[Mutant]:
        for qualname, function in self._functions:
            lines = span(function)
            if self._change.lines.isdisjoint(lines):
                continue
            seen = {ast.dump(function)}
            for statement, edit in edits_of(function):
                touched = _lines_touched(edit)
                if self._change.lines.isdisjoint(touched) or _PRAGMA in self._lines[touched[0] - 1]:
                    continue
                made = self._apply(edit, lines)
                if made is None or made[1] in seen:
                    continue
                seen.add(made[1])
                self._mutated_lines.update(touched)
                line = min(self._change.lines.intersection(touched))
                words = _words(edit, self._lines[edit.node.lineno - 1])
                mutant = self._mutant(edit.operator, qualname, line, words, lines, made[0])
                swap = self._swap(qualname, function, made[0])
                yield replace(mutant, swaps=(swap,), statement_line=statement.lineno)

    def undo(self, hunk: Hunk, fix: Fix) -> Mutant | None:
        """None where undoing it alone would change nothing, or only leave a name undefined."""
        end = hunk.start + len(hunk.new)
        lines = [*self._lines[: hunk.start], *hunk.old, *self._lines[end:]]
        try:
            tree = ast.parse(text_of(lines))
        except SyntaxError:
            return None
        ours, theirs = _outline(self._tree), _outline(tree)
        added = ours.keys() - theirs.keys()
        if any(_is_used_elsewhere(ours[key], hunk, fix) for key in added) and not hunk.old:
            return None
        swaps = []
        if list(ours) == list(theirs):
            for (name, new), (_, old) in zip(self._functions, functions_in(tree), strict=True):
                if _code(new) != _code(old):
                    swaps.append(self._swap(name, new, lines[span(old)[0] - 1 : span(old)[-1]]))
            if not swaps:
                return None
        elif _imports_only(ours, theirs) and _bodies(tree) == _bodies(self._tree):
            return None
        line = hunk.added[0] if hunk.added else max(hunk.start, 1)
        around = (name for name, function in self._functions if line in span(function))
        function = swaps[0].qualname if swaps else next(around, "<module>")
        first = next((text.strip() for text in (*hunk.new, *hunk.old) if text.strip()), "")
        replaced = range(hunk.start + 1, end + 1)
        mutant = self._mutant("undo-hunk", function, line, f"undo: {first}", replaced, hunk.old)
        return replace(mutant, swaps=tuple(swaps))

    def unmutated(self) -> Iterator[Unmutated]:
        documented = {
            line
            for node in ast.walk(self._tree)
            if isinstance(node, ast.Expr) and is_docstring(node)
            for line in range(node.lineno, last_line(node) + 1)
        }
        for line in sorted(self._change.lines - self._mutated_lines - documented):
            text = self._lines[line - 1].strip()
            is_heading = self._change.before is None and text.startswith(("def ", "@"))
            if re.search(r"\w", text.partition("#")[0]) and text != "else:" and not is_heading:
                yield Unmutated(f"{self._path}:{line}", text)

    def _apply(self, edit: Edit, lines: range) -> tuple[list[str], str] | None:
        """The function's lines under the edit, and a dump of them that ignores the layout."""
        node = edit.node
        head = self._lines[node.lineno - 1].encode()[: node.col_offset].decode()
        tail = self._lines[last_line(node) - 1].encode()[node.end_col_offset :].decode()
        above = self._lines[lines[0] - 1 : node.lineno - 1]
        below = self._lines[last_line(node) : lines[-1]]
        if edit.operator == "return-early":
            if head.strip() or getattr(node, "decorator_list", None):
                return None
            forms = [[head + edit.text, *self._lines[node.lineno - 1 : last_line(node)]]]
        else:
            texts = [edit.text, f"({edit.text})"] if isinstance(node, ast.expr) else [edit.text]
            forms = [[head + text + tail] for text in texts]
        whole = [[*above, *form, *below] for form in forms]
        dumps = [_dump(text_of(each)) for each in whole]
        # The brackets stay only where they change the meaning.
        return (whole[dumps.index(dumps[-1])], dumps[-1]) if dumps[-1] else None

    def _swap(self, qualname: str, function: Definition, mutated: Sequence[str]) -> Swap:
        lines = span(function)
        return Swap(
            module=self._change.module,
            qualname=qualname,
            first_line=lines[0],
            original=text_of(self._lines[lines[0] - 1 : lines[-1]]),
            mutated=text_of(mutated),
        )

    def _mutant(
        self, operator: str, function: str, line: int, words: str, old: range, new: Sequence[str]
    ) -> Mutant:
        start, end = old.start - 1, old.stop - 1
        first = max(start - 2, 0)
        above, below = self._lines[first:start], self._lines[end : end + 2]
        sides = ([*above, *self._lines[start:end], *below], [*above, *new, *below])
        names = (f"a/{self._path}", f"b/{self._path}")
        diff = [
            re.sub(r"(?<=[-+])\d+", lambda at: str(int(at[0]) + first), text)
            if text.startswith("@@")
            else text
            for text in difflib.unified_diff(*sides, *names, n=2, lineterm="")
        ]
        return Mutant(
            operator=operator,
            module=self._change.module,
            function=function,
            site=f"{self._path}:{line}",
            change=words,
            diff=text_of(diff),
            edit=(start, end, tuple(new)),
        )


def _words(edit: Edit, line: str) -> str:
    old = ast.unparse(edit.node).split("\n")[0].removesuffix(":")
    if edit.operator == "return-early":
        return f"return before: {old}"
    if edit.operator == "force-guard":
        return f"{'always' if edit.text.endswith('True') else 'never'}: {old}"
    if edit.operator == "negate-term":
        return f"negate: {old}"
    if edit.operator == "assume-done":
        return f"assume done: {old}"
    if edit.operator.startswith("drop-"):
        return f"drop: {old}"
    if edit.operator.endswith("-twice"):
        return f"twice: {old}"
    if isinstance(edit.node, ast.BoolOp) and edit.operator == "boolean":
        return f"{'or for and' if isinstance(edit.node.op, ast.And) else 'and for or'}: {old}"
    if isinstance(edit.node, ast.Constant | ast.Name):
        return f"{edit.text} for {old}: {line.partition('  #')[0].strip()}"
    return f"{old} -> {edit.text}"


def _lines_touched(edit: Edit) -> range:
    node = edit.node
    return range(
        node.lineno, (node.lineno if edit.operator == "return-early" else last_line(node)) + 1
    )


def _dump(function_text: str) -> str:
    try:
        return ast.dump(parse_function(function_text, 1))
    except SyntaxError:
        return ""


def _code(function: Definition) -> list[str]:
    return [ast.dump(part) for part in (function.args, *function.body) if not is_docstring(part)]


def _bodies(tree: ast.Module) -> list[list[str]]:
    return [_code(function) for _, function in functions_in(tree)]


def _outline(node: ast.Module | ast.ClassDef, prefix: str = "") -> dict[str, ast.stmt]:
    """All that importing the module does, except for what is inside its functions."""
    outline: dict[str, ast.stmt] = {}
    for statement in node.body:
        if isinstance(statement, Definition | ast.ClassDef):
            parts = [*statement.decorator_list, *getattr(statement, "bases", ())]
            parts += getattr(statement, "keywords", ())
            outline[f"{prefix}{statement.name}{[ast.dump(part) for part in parts]}"] = statement
            if isinstance(statement, ast.ClassDef):
                outline |= _outline(statement, f"{prefix}{statement.name}.")
        elif not is_docstring(statement):
            outline[prefix + ast.dump(statement)] = statement
    return outline


def _imports_only(ours: dict[str, ast.stmt], theirs: dict[str, ast.stmt]) -> bool:
    differing = [(ours | theirs)[key] for key in ours.keys() ^ theirs.keys()]
    inner = (part for each in differing for part in ast.walk(each) if isinstance(part, ast.stmt))
    return all(isinstance(part, ast.Import | ast.ImportFrom | ast.If) for part in inner)


def _is_used_elsewhere(statement: ast.stmt, hunk: Hunk, fix: Fix) -> bool:
    """Whether another hunk of the fix brings in a use of the name that this statement defines."""
    if isinstance(statement, Definition | ast.ClassDef):
        name = statement.name
    else:
        name = re.split(r"\W", ast.unparse(statement))[0]
    used = re.compile(rf"\b{re.escape(name)}\b")
    others = (other for change in fix.changes for other in change.hunks if other is not hunk)
    return any(
        used.search(text_of(other.new)) and not used.search(text_of(other.old)) for other in others
    )


def _named_apart(mutants: Sequence[Mutant]) -> Iterator[Mutant]:
    """Accepting one mutant must not accept its twin further down the function."""
    seen: Counter[tuple[str, str, str]] = Counter()
    for mutant in mutants:
        name = (mutant.module, mutant.function, mutant.change)
        seen[name] += 1
        yield (
            replace(mutant, change=f"{mutant.change} (#{seen[name]})") if seen[name] > 1 else mutant
        )
