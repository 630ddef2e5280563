"""A deterministic simulator and fuzzer for the slot pools of LLM serving engines.

>>> import slotsim
>>> slotsim.run("refusal-leak").findings[0].kind
'leak'
>>> slotsim.check("refusal-leak", fault="none").verdict
'pass'
"""

import importlib
from typing import TYPE_CHECKING, Any

from slotsim.errors import SlotsimError

if TYPE_CHECKING:
    import slotsim.strategies as strategies
    from slotsim.api import CheckFailed, Finding, Result, Scenario, check, dumps, load, loads, run

__all__ = [
    "CheckFailed",
    "Finding",
    "Result",
    "Scenario",
    "SlotsimError",
    "check",
    "dumps",
    "load",
    "loads",
    "run",
    "strategies",
]


def __getattr__(name: str) -> Any:
    # pytest imports this package at every start, for the plugin, so the rest loads on first use.
    if name == "strategies":
        return importlib.import_module("slotsim.strategies")
    if name in __all__:
        return getattr(importlib.import_module("slotsim.api"), name)
    raise AttributeError(f"module 'slotsim' has no attribute {name!r}")
