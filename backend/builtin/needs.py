"""What each holder may keep, for the `hoard` check. It follows from lengths, not from the frees."""

from collections.abc import Sequence

from slotsim.backend.builtin.config import Settings
from slotsim.backend.builtin.request import Holding, Request
from slotsim.invariants.holds import Need, Party

Holder = tuple[Party, str, Holding]


def for_tokens(
    settings: Settings, requests: Sequence[Request], holders: Sequence[Holder]
) -> list[Need]:
    """Past its known tokens it has the drafts of a forward in flight, and those of the next."""
    lengths = {request.id: len(request.tokens) for request in requests}
    slack = settings.pages_for(2 * settings.decode_tokens)
    needs = []
    for party, name, holding in holders:
        if (session := holding.session) is None:
            length = lengths[name]
        else:
            length = len(session.turn.tokens if session.turn else session.history)
        needs.append(Need(party, name, settings.pages_for(length), slack, "its tokens"))
    return needs


def for_windows(settings: Settings, holders: Sequence[Holder]) -> list[Need]:
    """A decode frees with each result, but keeps its lock on the window of its cached prefix."""
    needs, page = [], settings.page_size
    for party, name, holding in holders:
        if holding.decoding:
            start = settings.window_start(holding.settled - holding.settled % page)
            usable = len(holding.pages) - start // page
            locked = max(min(holding.lock.node.depth, start) - holding.lock.window_start, 0)
            needs.append(Need(party, name, usable, locked // page, "its window", spent_first=True))
    return needs


def for_lazy_states(holders: Sequence[Holder]) -> list[Need]:
    """A second tracking slot is only for a checkpoint that the host has not seen taken."""
    needs = []
    for party, name, holding in holders:
        if holding.decoding:
            is_tracking = any(entry.depth > holding.settled for entry in holding.ping_pong)
            needs.append(Need(party, name, 2, int(is_tracking), "its state and its checkpoint"))
    return needs
