"""Which branches of an engine's ownership code run, step by step.

points.py     where coverage is taken, and the number of each point
probed.py     how, in Python 3.11
monitored.py  how, from Python 3.12
watch.py      the one of those that this process uses
"""

from slotsim.backend.coverage.points import is_give_back

__all__ = ["is_give_back"]
