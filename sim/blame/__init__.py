"""Explain a finding: the life of its slot, and the places that may be at fault.

life.py         the slot's changes of hands, for a failing run. It costs one replay.
jobs.py         ask a worker for suspects, for a finding that will be reported
suspects.py     what that worker does: scene, clues, ranking
witnessed.py    the suspects of a sync or a race, which need no replay
scene.py        the traced replay, from trace.py, watch.py and subjects.py
handovers.py, omissions.py, repeats.py, unused.py, symptoms.py, slices.py
                clues from that replay alone
spectrum.py, cures.py    clues from other runs, which experiments.py makes and lines.py bounds
source.py, facts.py, scope.py    the engine's text, what it says, and which of it counts
"""

from slotsim.sim.blame.life import examine

__all__ = ["examine"]
