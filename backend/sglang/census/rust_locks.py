"""What the Rust tree core can be made to tell of its locks, though no method returns one."""

import contextlib
import os
import re
import tempfile
from collections.abc import Collection, Iterator
from typing import Any

from slotsim.backend.sglang.census.holders import STATE, WINDOW

STDOUT, STDERR = 1, 2
_NODE_LINE = re.compile(rb"( *)\[(\d+)\] (\d+) full_lock=(\d+)")

_RECEIPT_FIELDS = (
    "node_id",
    "skipped_lock_components",
    "component_lock_uuids",
    "component_host_lock_uuids",
)


class Output:
    """Compiled code prints to the process's descriptors, whatever `sys.stdout` is."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (it lives with the tree)

    @contextlib.contextmanager
    def diverted(self, *descriptors: int) -> Iterator[None]:
        self._file.seek(0)
        saved = [(os.dup(each), each) for each in descriptors]
        try:
            for each in descriptors:
                os.dup2(self._file.fileno(), each)
            yield
        finally:
            for copy, each in saved:
                os.dup2(copy, each)
                os.close(copy)

    def latest(self) -> bytes:
        return os.pread(self._file.fileno(), self._file.tell(), 0)


class RustLocks:
    """It asks the compiled core itself, since the Python adapter around that is under test."""

    def __init__(self, adapter: Any, components: Collection[int]) -> None:
        self.output = Output()
        self._core, self._components = adapter._binding, components
        self._receipt_kind = adapter._bindings.DecLockRefParamsBinding
        self._text, self._lines = b"", list[tuple[bytes, bytes, bytes, bytes]]()
        self._counts: tuple[object, dict[int, int]] = None, {}
        self._prints_counts = True
        self._prints_counts = bool(self.kv_counts())

    def kv_counts(self) -> dict[int, int]:
        """By node id, the root's too."""
        if (lines := self.printed()) is not self._counts[0]:
            self._counts = lines, {int(node): int(count) for _, node, _, count in lines}
        return self._counts[1]

    def printed(self) -> list[tuple[bytes, bytes, bytes, bytes]]:
        """Each node's indent, id, length and KV lock count, with its subtree after it. A core that
        prints its tree in another form gives none. While nothing changes, it is the same list."""
        if not self._prints_counts:
            return []
        with self.output.diverted(STDOUT):
            self._core.pretty_print()
        if (text := self.output.latest()) != self._text:
            self._text, self._lines = text, _NODE_LINE.findall(text)
        return self._lines

    def is_state_locked(self, node_id: int) -> bool:
        """Lock it once more, and see whether the total of locked states moves.

        Ask only about a node that should be locked. Then no count passes through zero, so nothing
        changes its place in the order of eviction. The total shows a lock that nobody should have.
        """
        core, skipped = self._core, [WINDOW] * (WINDOW in self._components)
        before = core.component_protected_size(STATE)
        taken = core.inc_lock_ref(node_id, skipped)
        was_locked: bool = core.component_protected_size(STATE) == before
        receipt = {field: getattr(taken, field) for field in _RECEIPT_FIELDS}
        core.dec_lock_ref(node_id, self._receipt_kind(**receipt), False)
        return was_locked

    def unchecked(self) -> tuple[str, ...]:
        hidden = {
            "kv": not self._prints_counts,
            "swa": WINDOW in self._components,
            "mamba": STATE in self._components,
        }
        return tuple(
            f"how many times each node's {pool} slots are locked, which the Rust tree core does "
            f"not expose ({_INSTEAD[pool]})"
            for pool, is_hidden in hidden.items()
            if is_hidden
        )


_INSTEAD = {
    "kv": "its total of locked slots is checked",
    "swa": "its total of locked slots must lie between the holders' windows and their paths",
    "mamba": "whether they are locked is checked",
}
