"""Load each changed checkout in a fresh fork of a process that has imported only libraries."""

import contextlib
import sys

from slotsim.sim.workers import kept, nursery


@contextlib.contextmanager
def warm_hosts(scratch):
    """As `--watch` does. Nothing of SGLang's is imported before the fork."""
    warm = nursery.Nursery(
        "sglang",
        "slotsim.sim.workers.host",
        edited=(),
        scratch=scratch,
        stdout=sys.__stderr__.fileno(),
    )
    nursery.doors["sglang"] = warm.door
    try:
        yield
    finally:
        kept._shelf.close()
        del nursery.doors["sglang"]
        warm.close()


def forget_hosts(engine):
    """A kept host has the checkout as it was before the last change."""
    hosts = kept._shelf._kept
    for target in [each for each in hosts if each.engine == engine]:
        hosts.pop(target).close()
