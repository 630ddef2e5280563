"""Edit a method of the built-in engine in memory."""

import inspect
from pathlib import Path

from slotsim.backend.edits import nested, note_text, swapped


def planted(*faults):
    """Each fault is a method, some text of it, and what replaces that on the same line."""
    swaps = []
    for method, old, new in faults:
        real, body = method.__code__, inspect.getsource(method)
        assert body.count(old) == 1
        text = Path(real.co_filename).read_text().replace(body, body.replace(old, new))
        module = compile(text, real.co_filename, "exec", dont_inherit=True)
        note_text(module, text)
        swaps.append((method, next(c for c in nested(module) if c.co_qualname == real.co_qualname)))
    return swapped(swaps)
