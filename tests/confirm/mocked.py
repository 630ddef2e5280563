"""A case for the mock server. It is rehearsed on the built-in engine, which needs no import."""

import functools
import subprocess
import sys

from msgspec.structs import replace

import slotsim
from slotsim.backend.protocol import Info, Target
from slotsim.backend.registry import record_named
from slotsim.scenarios.reader import Source
from slotsim.sim.confirm.cases import case_of
from slotsim.sim.confirm.records import Confirmation

REFERENCE = Target(backend="reference")
TWO_ALIKE = """
events = [
  { do = "submit", id = "first", prompt = "7*20", generate = 2 },
  { do = "finish", id = "first" },
  { do = "submit", id = "second", prompt = "7*20 8", generate = 2 },
]
sim = { model = "full" }
expect = { kind = "crash" }
"""


@functools.cache
def prepared(text=TWO_ALIKE, engine="sglang", symptoms="dead-server unanswered wrong-tokens"):
    serving, scenario = record_named(engine).serving(), slotsim.loads(text)
    case = case_of(REFERENCE, serving, scenario)
    case = replace(case, symptoms=symptoms.split())
    for attempt in case.attempts:
        del attempt["timings"][1:]
        attempt["timings"][0]["round_s"] = 0.01
        for plan in (attempt["plan"], attempt["control"]):
            plan.update(patience_s=0.2, patience_rounds=3)
    return Confirmation(
        source=Source("case.toml", scenario),
        target=Target(backend=engine),
        info=Info(backend=engine, engine="Engine 1.0"),
        finding=None,
        releases=(),
        cures=(),
        wire=serving.wire,
        case=case,
    )


def run_script(folder, url, key):
    """The exported script, where slotsim cannot be imported."""
    block = "import runpy, sys; sys.modules['slotsim'] = None"
    run = f"{block}; runpy.run_path('reproduce.py', run_name='__main__')"
    keys = dict.fromkeys(("SGLANG_ADMIN_API_KEY", "VLLM_API_KEY"), key)
    command = [sys.executable, "-I", "-c", run, url]
    done = subprocess.run(command, cwd=folder, env=keys, capture_output=True, text=True)
    assert not done.stderr, done.stderr
    return done.returncode, done.stdout.splitlines()[-1][:4]
