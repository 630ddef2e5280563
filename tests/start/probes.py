"""These run in the worker that has SGLang."""

import importlib
import sys

from slotsim.backend import deferral
from slotsim.errors import Uncheckable
from slotsim.scenarios.reader import read_one
from slotsim.scenarios.writer import with_settings
from slotsim.sim.runner import execute


def woken_by_a_run(engine):
    from slotsim.backend.sglang import shortcuts

    scenario = with_settings(read_one("lazy-donation-starved").scenario, {"schedule_policy": "lpm"})
    assert execute(scenario, engine).steps
    woken = {*shortcuts.DEFERRED, *shortcuts.WEB, *shortcuts.COMPILER} - deferral.waiting()
    return woken | (sys.modules.keys() & {"sympy", "networkx"})


def launch_a_kernel(_):
    triton = importlib.import_module("triton")
    if hasattr(triton, "__file__"):
        return "Triton is installed, and launched the Triton kernel itself"
    try:
        triton.jit(do_not_specialize=[])(lambda: None)[(1,)]()
    except Uncheckable as error:
        return str(error)
