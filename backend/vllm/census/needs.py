"""How many blocks of each group a running request can use, for `hoard`.

The figures follow from the forwards that the worker has been given, and not from the managers.
"""

from collections.abc import Iterator, Sequence

from slotsim.backend.vllm.worker.memory import Group
from slotsim.backend.vllm.worker.rows import Row
from slotsim.invariants.holds import Need


def needs_of(row: Row, groups: Sequence[Group], drafts: int, depth: int) -> Iterator[Need]:
    """`depth` is how many batches may be in flight."""
    # The scheduler counts the drafts of each batch in flight as accepted, and a draft model
    # looks ahead of those.
    reach = len(row.hashes) + (depth + 1) * (drafts + 1)
    for number, size, has_states, window in groups:
        if has_states:
            # It keeps the state that each batch in flight began from, and one to resume from.
            usable, slack, use = 1 + drafts, depth + 2, "its states"
        else:
            # A window is freed as the next batch is planned, behind the oldest one in flight.
            first = max(row.starts[0] - window + 1, 0) // size if window else 0
            usable, slack = -(-reach // size) - first, 1 + bool(window and drafts)
            use = "its window" if window else "its tokens"
        spent_first = has_states or window is not None
        yield Need("request", row.name, usable, slack, use, spent_first, number)
