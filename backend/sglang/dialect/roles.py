"""Tell a prefill server from a decode server, in a file that may describe both."""

import dataclasses
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from slotsim.backend.sglang.dialect.boot import BootNotes
from slotsim.backend.sglang.features.disaggregation import MODE
from slotsim.scenarios.events import SIDES, Side
from slotsim.scenarios.logs.arguments import Arguments
from slotsim.scenarios.logs.launch.choice import Commands
from slotsim.scenarios.logs.reading import Boot

_MIXED = (
    "The two servers' lines are mixed, so the sizes that they printed were not read. "
    "For those, give each server's log as a file of its own."
)


def with_roles(
    boots: Sequence[BootNotes], commands: Commands, variables: dict[str, str]
) -> list[Boot]:
    typed = {side: commands.last_with(MODE, side) for side in SIDES}
    printed: dict[Side, BootNotes] = {}
    """The boot with each role's newest arguments line, or with its first until that is reached."""
    for notes in reversed(boots):
        printed |= dict.fromkeys(_role_in(notes.arguments), notes)
    are_both_here = all(typed[side] or side in printed for side in SIDES)
    closed, is_mixed = [], False
    for at, notes in enumerate(boots):
        if own := _role_in(notes.arguments):
            printed[own[0]] = notes
            # Side by side, the second starts before the first is ready.
            is_mixed = any(_is_starting(each, own[0]) for each in boots[at - 1 : at])
        boot = notes.close(variables)
        roles = (*_role_by_loop(boot), *_role_in(notes.given))
        if are_both_here or len(set(roles)) > 1:
            boot = _one_of_two(notes, boot, printed, typed, is_mixed=is_mixed)
        elif roles:
            boot = _as(boot, roles[0], is_sure=True)
        closed.append(boot)
    return closed


def _one_of_two(
    notes: BootNotes,
    boot: Boot,
    printed: Mapping[Side, BootNotes],
    typed: Mapping[Side, Arguments | None],
    *,
    is_mixed: bool,
) -> Boot:
    own, by_loop = _role_in(notes.arguments), _role_by_loop(boot)
    roles = (*by_loop, *own, *_role_in(notes.command), *["decode"] * is_mixed)
    if not roles or (notes.arguments and not own):
        return boot  # It is a third server, which does both.
    role, other = SIDES if roles[0] == "prefill" else SIDES[::-1]
    is_mixed = is_mixed or own == (other,)

    def described(side: Side, lines: BootNotes) -> Boot:
        arguments = printed[side].arguments if side in printed else None
        effective = {} if is_mixed else lines.effective
        mine = dataclasses.replace(
            lines, arguments=arguments, command=typed[side], effective=effective
        )
        return mine.close(boot.variables)

    peer = replace(described(other, printed.get(other, BootNotes(notes.line))), role=other)
    boot = _as(described(role, notes), role, is_sure=bool(by_loop or (own and not is_mixed)))
    remarks = (*boot.notes, *peer.notes, *[_MIXED] * (is_mixed and bool(notes.ready_ranks)))
    return replace(boot, peer=peer, notes=tuple(dict.fromkeys(remarks)))


def _as(boot: Boot, role: Side, *, is_sure: bool) -> Boot:
    """Unless it `is_sure`, the symptom may be the other server's."""
    symptom = replace(boot.symptom, server=role if is_sure else None)
    return replace(boot, role=role, sighting=replace(boot.sighting, symptom=symptom))


def _is_starting(notes: BootNotes, besides: Side) -> bool:
    is_the_other = _role_in(notes.arguments) not in ((), (besides,))
    return is_the_other and not (notes.ready_ranks or notes.served)


def _role_in(arguments: Arguments | None) -> tuple[Side, ...]:
    return tuple(side for side in SIDES if arguments and arguments.config.get(MODE) == side)


def _role_by_loop(boot: Boot) -> tuple[Side, ...]:
    """A traceback begins in the scheduler's loop, and each role has loops of its own."""
    functions = boot.sighting.functions
    return tuple(side for side in SIDES if any(f"_disagg_{side}" in each for each in functions))
