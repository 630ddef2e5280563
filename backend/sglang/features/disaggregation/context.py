"""SGLang keeps its settings in one object for the process, so two servers take turns with it."""

import copy
import functools
from typing import Any

from slotsim.backend.sglang import source

Saved = list[tuple[Any, str, Any]]


def save() -> Saved:
    context = source.find("runtime_context:_CONTEXT")
    owners = (context, context.parallel)
    places = [(owner, name) for owner in owners for name in type(owner).__slots__]
    # In 0.5.18, a tree with a host cache starts this over, and the other's ids would then repeat.
    places += filter(None, [_node_counter()])
    return [(owner, name, getattr(owner, name)) for owner, name in places]


@functools.cache
def _node_counter() -> tuple[Any, str] | None:
    return source.locate("mem_cache.radix_cache:TreeNode.counter")


def unshare() -> None:
    """Call before a server is built. It changes some parts in place, such as flags and streams."""
    restore([(owner, name, _own(value)) for owner, name, value in save()])


def _own(value: Any) -> Any:
    if type(value) in (dict, list):
        return value.copy()
    if source.is_a(value, "ForwardFlags"):
        return type(value)()
    if not source.is_a(value, "_FlagGroupBase"):
        return value
    group = copy.copy(value)
    for name in getattr(group, "__struct_fields__", None) or group.__dataclass_fields__:
        setattr(group, name, _own(getattr(group, name)))
    return group


def restore(saved: Saved) -> None:
    for owner, name, value in saved:
        setattr(owner, name, value)
