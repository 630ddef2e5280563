"""Run a clean scenario and a marked one on a changed checkout."""

import functools

from msgspec.structs import replace
from refactors.checkouts import RELEASE
from sglang_backend.traffic import every_event

from slotsim.backend.protocol import Target
from slotsim.sim.novelty.single import Runs
from slotsim.sim.project import Project
from slotsim.sim.runner import execute
from slotsim.sim.workers.kept import perform

INSIDE, NEARBY = 9991, 9992
"""The marks of the bug in the refactored function, and of one in the allocator."""
CLEAN = every_event()


def marked(mark):
    return replace(CLEAN, config={**CLEAN.config, "max_prefill_tokens": mark})


def runs_of(checkout, change, base=RELEASE, plugins=(), **lists):
    target = Target(backend="sglang", engine=checkout.take(change), plugins=plugins)
    # Following the changed lines would double the cost. The command line's test does that.
    return Runs(target, Project(**lists), base, follow=False)


def new_failure(runs, case):
    """The gate's first test. The shrinking and the blame that follow it would take minutes."""
    result = perform(runs.target, functools.partial(execute, case), 120)
    finding = result.findings[0]
    assert runs.oracle is runs.lists or not runs.oracle.is_inherited(case, result, finding)
    return finding


def assert_green_then_red(runs, digest, mark=INSIDE):
    """The same digest shows that every station is still one, with the same slots at each."""
    clean = runs.run(CLEAN).result
    assert (clean.findings, clean.inherited, clean.info.unchecked) == ((), (), ())
    assert clean.digest == digest
    assert new_failure(runs, marked(mark)).kind == "leak"
    return dict(clean.info.renamed)
