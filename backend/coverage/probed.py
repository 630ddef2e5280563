"""Take coverage with probes, where Python has no `sys.monitoring`.

The live functions have the probed code only for the length of a run. So a cure, a mutant, a hunk
that is undone and a tracer all meet the code as it was imported.
"""

import ast
from collections import defaultdict
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from slotsim.backend import bytecode, edits, overlay, probes
from slotsim.backend.coverage import points


class Probed:
    def __init__(self, shown: Callable[[str], str | None]) -> None:
        """`shown` gives the short name of a file that is covered."""
        self._shown = shown
        self._codes: dict[str, dict[tuple[str, int], tuple[CodeType, CodeType]]] = {}
        self._swaps: dict[FunctionType, tuple[CodeType, CodeType]] = {}

    def look_again(self, beat: Callable[[], object]) -> None:
        """Find the functions of the modules that have been imported since the last call."""
        functions = defaultdict(list)
        for function in edits.all_functions():
            functions[function.__code__.co_filename].append(function)
        for filename in functions.keys() - self._codes.keys():
            if (file := self._shown(filename)) is None:
                continue
            beat()
            names = [each.__globals__ for each in functions[filename]]
            own = next((each for each in names if each.get("__file__") == filename), {})
            codes = self._codes[filename] = _codes_of(own, file) if own else {}
            for function in functions[filename]:
                if pair := codes.get(_place(function.__code__)):
                    is_as_imported = function.__code__ == pair[0]
                    self._swaps[function] = (function.__code__, pair[1]) if is_as_imported else pair

    def switch_on(self) -> None:
        """A function that no longer runs its file's text, such as a mutant, is left alone."""
        for function, (plain, probed) in self._swaps.items():
            if (code := function.__code__) is plain or code == plain:
                function.__code__ = probed

    def switch_off(self) -> None:
        for function, (plain, probed) in self._swaps.items():
            if function.__code__ is probed:
                function.__code__ = plain


def _codes_of(
    module: dict[str, Any], file: str
) -> dict[tuple[str, int], tuple[CodeType, CodeType]]:
    """Each function's code as it was imported, and with probes."""
    loader, name, path = module.get("__loader__"), module["__name__"], module["__file__"]
    if loader is None or not hasattr(loader, "source_to_code"):
        return {}
    text, gated = loader.get_source(name), overlay.file_of(loader)

    def compiled() -> CodeType:
        tree = ast.parse(text, path)
        found = points.points_of(tree, file).items()
        before = {point.statement: number for number, point in found if point.lines}
        otherwise = {point.statement: number for number, point in found if not point.lines}
        if gated is not None:
            probes.plant(tree, path, gated.probed, with_gaps=gated.with_gaps)
        code: CodeType = compile(
            probes.mark(tree, before, otherwise), path, "exec", dont_inherit=True
        )
        return code

    gate = gated and gated.probed and (path, sorted(gated.probed), gated.with_gaps)
    key = f"{bytecode.version_of(points, probes)} probed {file} {gate or ''}\n{text}"
    probed = {_place(each): each for each in edits.nested(bytecode.kept_code(key, path, compiled))}
    return {
        _place(plain): (plain, probed[_place(plain)])
        for plain in edits.nested(loader.get_code(name))
        if not plain.co_name.startswith("<") and _place(plain) in probed
    }


def _place(code: CodeType) -> tuple[str, int]:
    return code.co_qualname, code.co_firstlineno
