"""Only an engine's own folder and the registry know it by name. import-linter holds the imports."""

import ast
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("backend", "invariants", "reports", "scenarios", "sim", "slotsim")


def lines_naming(engine, source):
    """Any string or name counts, since that is all a comparison can use. Docstrings do not."""
    nodes = list(ast.walk(ast.parse(source)))
    prose = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    words = ("value", "id", "attr", "name", "module", "arg")
    return [
        node.lineno
        for node in nodes
        if id(node) not in prose
        and any(
            isinstance(word := getattr(node, key, None), str) and engine in word.lower()
            for key in words
        )
    ]


def test_a_comparison_is_seen_and_prose_is_not():
    assert lines_naming("sglang", '"""As in SGLang."""\nslow = target.backend == "sglang"') == [2]


def test_no_other_code_knows_sglang():
    files = {path.resolve() for package in PACKAGES for path in (ROOT / package).rglob("*.py")}
    knowing = {
        path.relative_to(ROOT).as_posix()
        for path in files
        if lines_naming("sglang", path.read_text())
    }
    assert "backend/sglang/record.py" in knowing
    assert {name for name in knowing if not name.startswith("backend/sglang/")} == {
        "backend/registry.py"
    }
