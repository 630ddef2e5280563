"""How a timeline names and draws whoever has a slot: one holder, several at peace, or rivals."""

import functools
from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace

from slotsim.invariants.holds import Mode, Party
from slotsim.invariants.owners import Stake
from slotsim.sim.timeline.records import Holder

FREE = Holder("free", "", "free", "free")
"""Holder 0, so that an array of zeros is a free pool."""
NOBODY = Holder("lost", "", "nobody", "lost")

_MOST_NAMED = 4
_KIND_OF_MODE = {"pin": "pinned", "read": "transfer", "write": "transfer"}


def holder_for(stake: Stake) -> Holder:
    return _holder(stake.party, stake.name, stake.mode, stake.locked)


@functools.lru_cache(maxsize=1 << 14)
def _holder(party: str, name: str, mode: Mode, locked: bool) -> Holder:
    label = Stake(party, name, (), mode).label
    if party == "free":
        return FREE
    if party == "tree":
        kind, label = ("locked", f"{label} (locked)") if locked else ("tree", label)
        return Holder(kind, name, label, "tree")
    kind = _KIND_OF_MODE.get(mode, party if party in get_args(Party) else "extra")
    return Holder(kind, name, label, "live")


@functools.lru_cache(maxsize=1 << 14)
def together(present: Holder, newcomer: Holder, *, keeps: bool) -> Holder:
    """With `keeps`, the newcomer has a reference, which takes the slot off the free list."""
    if keeps and present == FREE:
        return newcomer
    members = (*(present.members or (present,)), newcomer)
    if keeps:
        members = tuple(replace(m, kind="locked") if m.kind == "tree" else m for m in members)
    term = "live" if keeps else present.term
    users = [member for member in members if member.term == "live"]
    kinds = [user.kind for user in users]
    using = [kind for kind in kinds if kind != "pinned"]
    if "transfer" in kinds:
        kind = "transfer"
    else:
        kind = "shared" if len(using) > 1 else using[0] if using else "pinned"
    return Holder(kind, "", _label(users if term == "live" else members), term, members)


def in_conflict(rivals: Sequence[Holder]) -> Holder:
    return Holder("twice", "", _label(rivals), "owned twice", tuple(rivals))


def _label(members: Sequence[Holder]) -> str:
    label = " + ".join(member.label for member in members[:_MOST_NAMED])
    return f"{label} + {len(members) - _MOST_NAMED} more" if len(members) > _MOST_NAMED else label
