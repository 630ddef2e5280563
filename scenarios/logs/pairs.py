"""A prefill and a decode server, of which logs or commands may describe either or both."""

from collections.abc import Callable, Mapping, Sequence, Set
from typing import TypeVar

from msgspec.structs import replace

from slotsim.errors import SlotsimError
from slotsim.scenarios.events import SIDES
from slotsim.scenarios.logs.reading import Boot, Reading
from slotsim.scenarios.sides import joined
from slotsim.scenarios.validate import SIM_KEYS

Setting = TypeVar("Setting")


def as_one(readings: Sequence[Reading]) -> Reading:
    """Of two, the one with a fault, with the other's server as its peer."""
    if len(readings) == 1:
        return readings[0]
    if sorted(each.boot.role or "" for each in readings) != sorted(SIDES):
        found = (f"{each.name} is {_described(each.boot)}" for each in readings)
        raise SlotsimError(
            f"{', and '.join(found)}. Give one file, or a prefill server's and a "
            "decode server's. Each needs its launch command or its arguments line."
        )
    # One server's death brings on errors in the other, so a wrong sum leads.
    other, lead = sorted(
        readings, key=lambda each: (each.boot.faulty, bool(each.boot.symptom.delta))
    )
    boots = list(lead.boots)
    boots[lead.chosen] = replace(lead.boot, peer=replace(other.boot, peer=None))
    notes = [*lead.notes, *(f"{other.name}: {note}" for note in (*other.boot.notes, *other.notes))]
    if other.boot.faulty:
        notes.append(f"{other.name} shows a fault too. To search for that, give it alone.")
    name = " and ".join(each.name for each in readings)
    return replace(lead, name=name, boots=tuple(boots), notes=tuple(notes))


def _described(boot: Boot) -> str:
    return f"a {boot.role} server's" if boot.role else "of no prefill or decode server"


def with_a_peer(boot: Boot, agreed: Set[str]) -> Boot:
    """A server that is not described is taken to have only what it must have like the other."""
    if boot.role is None:
        return boot
    if boot.peer is not None:
        return _agreeing(boot, boot.peer, agreed)
    role = SIDES[boot.role == "prefill"]
    config = {key: value for key, value in (boot.implied | boot.config).items() if key in agreed}
    peer = Boot(
        line=boot.line,
        sighting=replace(boot.sighting, symptom=replace(boot.symptom, sums=(), pool=None)),
        config=config,
        words=boot.words,
        role=role,
    )
    note = f"The {role} server is not described. Give its command or log too, for its own settings."
    return replace(boot, peer=peer, notes=(*boot.notes, note))


def _agreeing(boot: Boot, peer: Boot, agreed: Set[str]) -> Boot:
    keys = sorted(agreed & (boot.config.keys() ^ peer.config.keys()))
    if not keys:
        return boot
    both = {key: (boot.config | peer.config)[key] for key in keys}
    note = f"Only one of the two servers sets {', '.join(keys)}. Here both have it."
    peer = replace(peer, config=peer.config | both)
    return replace(boot, config=boot.config | both, peer=peer, notes=(*boot.notes, note))


def alone(boot: Boot) -> Boot:
    """For an engine that runs as one server."""
    return replace(boot, role=None, peer=None)


def servers_of(boot: Boot) -> list[Boot]:
    """The prefill server first, if there are two."""
    if boot.peer is None:
        return [boot]
    return [boot, boot.peer] if boot.role == "prefill" else [boot.peer, boot]


def of_both(boot: Boot, read: Callable[[Boot], Mapping[str, Setting]]) -> dict[str, Setting]:
    """Each server's settings in one mapping. A key of `[sim]` is on if either has it on."""
    each = [read(server) for server in servers_of(boot)]
    if len(each) == 1:
        return dict(each[0])
    ours = [(key, value) for own in each for key, value in own.items() if key in SIM_KEYS]
    theirs = ({key: own[key] for key in own if key not in SIM_KEYS} for own in each)
    return joined(*theirs) | dict(sorted(ours, key=lambda pair: bool(pair[1])))
