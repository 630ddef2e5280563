"""SGLang keeps its settings in one object for the process, so two servers take turns with it."""

from typing import Any

from slotsim.backend.sglang import source

Saved = list[tuple[Any, str, Any]]


def save() -> Saved:
    context = source.find("runtime_context:_CONTEXT")
    return [
        (owner, name, getattr(owner, name))
        for owner in (context, context.parallel)
        for name in type(owner).__slots__
    ]


def restore(saved: Saved) -> None:
    for owner, name, value in saved:
        object.__setattr__(owner, name, value)
