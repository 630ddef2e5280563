"""The references by which a session-aware tree evicts the prefixes of open sessions last.

A session marks the nodes at which its turns ended, and each mark counts on nodes from there up.
SGLang's own check compares the marks with their index, but neither with the sessions or the counts.
"""

from collections.abc import Mapping
from typing import Any

from slotsim.backend.sglang.census.holders import FULL, STATE, WINDOW
from slotsim.backend.sglang.census.tree import UnifiedTree
from slotsim.invariants.violation import Violation

_POOLS = {FULL: "kv", WINDOW: "swa", STATE: "mamba"}
_HARM = "The tree evicts what has a reference last, so it keeps this before what is in use"


def stale_references(tree: UnifiedTree, closed: Mapping[str, str]) -> list[Violation]:
    """`closed` has the scenario's name of each closed session, by SGLang's id."""
    nodes: list[Any] = list(tree.cache.root_node.children.values())
    for node in nodes:
        nodes += node.children.values()
    for component, key in tree.components.items():
        pool = _POOLS[component]
        marked: set[int] = set()
        for node in reversed(nodes):
            data = node.component_data[key]
            if data.session_ids or node.id in marked:
                marked.update((node.id, node.parent.id))
            if stale := sorted(closed.keys() & (data.session_ids or ())):
                owner = f"a reference of session {closed[stale[0]]}, which is closed"
            elif data.session_ref and node.id not in marked:
                owner = f"a count of {data.session_ref} for sessions, but none ends at or below it"
            else:
                continue
            message = f"the {pool} part of tree node {tree.name_of(node.id)} has {owner}"
            return [Violation("lock", pool, (), message, _HARM)]
    return []
