"""Which nodes a part of a census reads: those asked for, those touched and those locked."""

from collections.abc import Iterable

from slotsim.backend.builtin.tree import Node, Tree
from slotsim.invariants.holds import Scope


class TouchedNodes:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._by_name: dict[str, Node] = {}

    def nodes(self, scope: Scope, locked: Iterable[Node]) -> list[Node]:
        """With their ancestors, and parents first."""
        touched, self._tree.touched = self._tree.touched, {}
        self._by_name |= touched
        asked = [self._by_name[name] for name in sorted(scope.nodes) if name in self._by_name]
        found: dict[Node, None] = {}
        for node in (*touched.values(), *asked, *locked):
            path = []
            while node not in found and self._tree.is_attached(node):
                path.append(node)
                node = node.parent or node
            if node in found or node is self._tree.root:
                found |= dict.fromkeys(reversed(path))
        return list(found)
