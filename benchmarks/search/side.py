"""One job of measure.py, in a process that has one version of slotsim: this one or the first.

The search runs in this process, as one worker would run it, so that the switches can be read.
"""

import signal
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import switches
from msgspec.structs import replace
from records import Job, Search, read, write
from sifting import ERROR, Fate, Run, sift

import slotsim
from slotsim.backend.protocol import Target
from slotsim.sim.runner import execute
from slotsim.sim.search import trials
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan
from slotsim.sim.workers.inline import InlineWorkers

TARGET = Target(backend="sglang", engine="1.0.1")
HANG_S = 10
SAVE_EVERY_RUNS = 5


class _Hung(BaseException):
    """It passes any `except Exception` of the engine's."""


def load(job: Job) -> tuple[Any, tuple[Any, ...]]:
    """The engine, and what `fuzz --allow-known` has beside its plan."""
    if job.is_first:
        from slotsim.backend import targets
        from slotsim.scenarios import safety

        # It would not read back its own draws that have `mamba_max_states_per_path`.
        safety._UNSAFE_WORDS -= {"path"}
        return targets.load(TARGET), ()
    from slotsim.backend import loading
    from slotsim.sim.novelty.oracle import Oracle
    from slotsim.sim.project import Project

    return loading.load(TARGET), (Oracle(TARGET, Project(allow_known=True)),)


def search(job: Job, engine: Any, oracle: tuple[Any, ...], see: Callable[[Run, Any], bool]) -> None:
    """A default search that keeps going, until its time is up or `see` says that it is over."""
    usual_try, is_over = trials._try, False
    events, reached = None, set[str]()

    def build(scenario: Any, **options: Any) -> Any:
        # To name a finding, the search runs other scenarios too.
        switches.reached = reached if scenario.events == events else set()
        return engine.build(scenario, **options)

    def noting_try(noting: Any, scenario: Any, *rest: Any, **named: Any) -> Any:
        nonlocal events, reached, is_over
        events, reached = scenario.events, set()
        value = usual_try(noting, scenario, *rest, **named)
        trial, seconds = value if job.is_first else value[0], time.process_time()
        is_over |= seconds > job.limit_s
        if trial.result is not None and not is_over:
            run = Run(seconds, slotsim.dumps(scenario), frozenset(reached), words(trial.result))
            is_over = see(run, trial.result)
        return value

    def progress(*_: Any) -> None:
        if is_over:
            raise KeyboardInterrupt  # The search then ends as for Ctrl-C.

    trials._try = noting_try
    plan = Plan(seed=job.seed, runs=10**6, keep_going=True, shrink=False, out=None)
    if not job.with_corpus:
        plan = replace(plan, with_corpus=False)
    fuzz(InlineWorkers(TARGET, replace(engine, build=build)), plan, progress, *oracle)


def words(result: Any) -> frozenset[str]:
    return frozenset(f"{each.kind} {each.pool or ''}".strip() for each in result.findings)


def unlisted(result: Any, scenario: Any, engine: Any, oracle: Any) -> Any:
    """A fault that only moves the timing can bring out one that SGLang has anyway."""
    from slotsim.sim.novelty.witnesses import with_names

    listed = [replace(each, is_vouched_for=True) for each in oracle.faults]
    named = with_names(result, scenario, listed, engine)
    return replace(named, findings=tuple(each for each in named.findings if not each.name))


def attempt(
    engine: Any, run: Run, faults: Sequence[str], oracle: Any = None
) -> tuple[frozenset[str], frozenset[str]]:
    """With an oracle, its listed faults are no findings."""

    def hang(*_: object) -> None:
        raise _Hung

    scenario = slotsim.loads(run.scenario)
    switches.on, switches.reached = set(faults), set()
    signal.signal(signal.SIGPROF, hang)
    signal.setitimer(signal.ITIMER_PROF, HANG_S, 1)
    try:
        result = execute(scenario, engine)
        if oracle and words(result) - run.findings:
            signal.setitimer(signal.ITIMER_PROF, 0)
            result = unlisted(result, scenario, engine, oracle)
        findings = words(result)
    except _Hung:
        findings = frozenset({"hang"})
    except Exception as error:
        findings = frozenset({ERROR})
        if len(faults) == 1:
            print(f"{faults[0]}: {error!r:.300}", file=sys.stderr)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return findings, frozenset(switches.reached)


def try_faults(job: Job) -> None:
    engine, oracle = load(job)
    if not Path(job.path).exists():
        runs: list[Run] = []
        search(job, engine, oracle, lambda run, _: bool(runs.append(run)))
        write(job.path, Search(runs))
    recorded = read(job.path)
    fates = {name: recorded.fates.setdefault(name, Fate()) for name in job.faults}

    def judged(run: Run, faults: Sequence[str]) -> tuple[frozenset[str], frozenset[str]]:
        """To name a finding takes more runs, so a fault that fails at its first try is spared."""
        has_passed = len(faults) == 1 and fates[faults[0]].tries
        return attempt(engine, run, faults, *(oracle if has_passed else ()))

    for number, run in enumerate(recorded.runs):
        if run.seconds <= job.limit_s:
            sift(number, run, fates, judged, job.most_tries)
        if number % SAVE_EVERY_RUNS == 0:
            write(job.path, recorded)
    write(job.path, recorded)


def search_with_fault(job: Job) -> None:
    """What the sifting stands in for. It prints the run and the time of the finding."""
    (engine, oracle), numbers = load(job), iter(range(10**6))

    def see(run: Run, result: Any) -> bool:
        number = next(numbers)
        # The search itself must take it for new, and not for a listed fault.
        if not result.findings or getattr(result.findings[0], "name", None):
            return False
        new = run.findings - attempt(engine, run, [])[0]
        switches.on = set(job.faults)
        if new:
            print(f"{min(new)} in run {number + 1}, after {run.seconds:.1f} s")
        return bool(new)

    switches.on = set(job.faults)
    search(job, engine, oracle, see)


if __name__ == "__main__":
    given = msgspec.json.decode(sys.stdin.read(), type=Job)
    switches.install(given.catalogue)
    (search_with_fault if given.is_real else try_faults)(given)
