"""Clues from the symptom itself, and the statements from which to slice backwards."""

from collections.abc import Iterator

from slotsim.backend.sites import site_at
from slotsim.sim.blame.clues import Clue
from slotsim.sim.blame.facts import brief, facts_of, gives_back
from slotsim.sim.blame.handovers import OUTWARD, unbalanced
from slotsim.sim.blame.scene import Scene
from slotsim.sim.blame.slices import slice_clues
from slotsim.sim.blame.subjects import TREE
from slotsim.sim.blame.trace import Act
from slotsim.sim.blame.watch import Watch

_COPY_CALLERS = 5
"""A copy's slots are chosen a few calls above its kernel. Further out is the scheduler's loop."""


def symptom_clues(scene: Scene) -> Iterator[Clue]:
    finding = scene.finding
    if finding.kind == "crash":
        yield from _crash_clues(scene)
    elif finding.wait and finding.wait.test:
        tests = (finding.wait.test, *finding.wait.earlier)
        seeds = [act for test in tests if (act := _last_at(scene, test.site))]
        yield from slice_clues(scene.acts, seeds, 0.8, "the test that refuses it")
    elif scene.watch and finding.kind == "content":
        yield from _content_clues(scene, scene.watch)
    elif scene.watch:
        seeds = [change.act for change in unbalanced(scene.watch)]
        seeds += [
            act for act in scene.close_acts if act.callees and gives_back(act.callees[-1].name)
        ]
        yield from slice_clues(scene.acts, seeds, 0.25, "what is handed over")


def _crash_clues(scene: Scene) -> Iterator[Clue]:
    places = (_last_at(scene, str(frame)) for frame in reversed(scene.finding.frames))
    if (raiser := next(filter(None, places), None)) is None:
        return
    for depth, act in enumerate(raiser.stack()):
        why = (
            f"it leads to {raiser.call.name}, which raises"
            if depth
            else f"{brief(act.statement)} raises"
        )
        yield Clue("raise", act, 0.25 * OUTWARD**depth if depth else 0.7, why)
    yield from slice_clues(scene.acts, [raiser], 1.0, "the exception")


def _content_clues(scene: Scene, watch: Watch) -> Iterator[Clue]:
    # Any count may be 1 or 2, so such a depth tells nothing.
    depth = scene.depth if (scene.depth or 0) > 2 else None
    choosers = [act for act in scene.acts if depth and act.number == depth]
    keepers = [act for act in choosers if facts_of(act.statement).stores]
    for act in (*choosers[:1], *keepers):
        why = f"{brief(act.statement)} chooses the depth of {depth}, under which it is cached"
        yield Clue("depth", act, 0.6, why, act is choosers[0])
    cached = [change.act for change in watch.changes if TREE in change.after.parties]
    writers = [act for each in watch.writes[-1:] for act in each.stack()]
    if watch.was_copied:
        writers = writers[:_COPY_CALLERS]
        for act in writers[1:]:
            why = f"{brief(act.statement)} leads to the copy that fills the slot"
            yield Clue("copy", act, 0.5, why)
    seeds = [*cached[:1], *writers, *keepers]
    yield from slice_clues(scene.acts, seeds, 0.7, "which slot is written or cached")


def _last_at(scene: Scene, site: str) -> Act | None:
    file, _, line = site.rpartition(":")
    for act in reversed(scene.acts):
        is_at_line = act.call.statements.get(int(line)) is act.statement
        if is_at_line and site_at(act.call.code, int(line)).file == file:
            return act
    return None
