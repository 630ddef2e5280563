"""The processor time of a command with all that it starts, also what it kills and never awaits."""

import contextlib
import ctypes
import os
import resource
import time

import psutil

_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Linux then makes them our children, whose time we can count."""
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1)


def of_children_s() -> float:
    """So far, of every descendant, dead or alive."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    total_s = usage.ru_utime + usage.ru_stime
    for each in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):  # Its parent will count it from now on.
            total_s += sum(each.cpu_times()[:4])
    return total_s


def spent_s() -> float:
    """By this process and its children."""
    return time.process_time() + of_children_s()
