"""The fuzzer: draw scenarios, run them on workers, and merge the results in run order."""

import math
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from slotsim.errors import SlotsimError
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.results import Finding, Result, joined_digest, leading
from slotsim.sim.search import store
from slotsim.sim.search.campaign import Campaign, Discovery, Trouble
from slotsim.sim.search.corpus import Corpus, campaign_run, horizon
from slotsim.sim.search.interrupts import uninterrupted
from slotsim.sim.search.plan import DEFAULT_SECONDS, Plan, space_for
from slotsim.sim.search.shrink import shrink
from slotsim.sim.search.trials import Batch, Trial
from slotsim.sim.workers.protocol import Workers

REPEAT_EVERY = 50
CHECKPOINT_S = 10
GIVE_UP_RUNS = 100
"""If none of this many scenarios runs, the settings are at fault."""
MOST_TROUBLES = 10

Progress = Callable[[Campaign, str], None]
"""Told of the campaign and of what is going on: `searching`, `found` or `shrinking`."""


def fuzz(workers: Workers, plan: Plan, progress: Progress = lambda *_: None) -> Campaign:
    """Search until the budget ends, then shrink. After Ctrl-C it gives what it has."""
    search = _Search(workers, plan, progress)
    try:
        search.explore()
        search.shrink_all()
    except KeyboardInterrupt:
        search.campaign.interrupted = True
    finally:
        search.checkpoint()
    return search.campaign


class _Search:
    def __init__(self, workers: Workers, plan: Plan, progress: Progress) -> None:
        self._workers, self._plan, self._progress = workers, plan, progress
        self._space = space_for(workers.features, plan.space)
        self._state: Path | None = None
        resumed = None
        if plan.resume and plan.out:
            self._state = store.state_path(plan.out, workers.target, plan)
            resumed = store.load_state(self._state)
        self.campaign = resumed or Campaign(
            target=workers.target,
            seed=plan.seed,
            situations=tuple(sorted(workers.features.situations)),
            corpus=Corpus(),
        )
        self.campaign.resumed_runs, self.campaign.interrupted = self.campaign.runs, False
        for discovery in self.campaign.discoveries:
            self._save(discovery)
        self._pending: deque[Batch] = deque()
        self._drawn = self.campaign.runs

    def explore(self) -> None:
        campaign, plan = self.campaign, self._plan
        time_s = DEFAULT_SECONDS if plan.time_s is None and plan.runs is None else plan.time_s
        started = saved = time.monotonic()
        earlier_s = campaign.seconds
        try:
            for scenario, trial in self._trials():
                now = time.monotonic()
                campaign.seconds = earlier_s + now - started
                with uninterrupted():
                    self._merge(scenario, trial)
                self._progress(campaign, "searching")
                if time_s is not None and now - started >= time_s and campaign.info:
                    break
                if now - saved > CHECKPOINT_S:
                    self.checkpoint()
                    saved = now
        finally:
            while self._pending:
                self._pending.pop().cancel()
        if campaign.info is None:
            reason = campaign.troubles[0].message if campaign.troubles else campaign.last_refusal
            raise SlotsimError(f"no scenario could run: {reason or 'this shard has no runs.'}")

    def shrink_all(self) -> None:
        for discovery in self.campaign.new if self._plan.shrink else ():
            if not (discovery.shrunk or discovery.hangs):
                self._progress(self.campaign, "shrinking")
                shrink(self._workers, discovery, self._plan, self._save)

    def checkpoint(self) -> None:
        if self._state and self.campaign.info:
            with uninterrupted():
                store.save_state(self._state, self.campaign)

    def _trials(self) -> Iterator[tuple[Scenario, Trial]]:
        while not self._is_over():
            self._draw_ahead()
            if not self._pending:
                return
            batch = self._pending.popleft()
            for pair in zip(batch.scenarios, batch.trials(), strict=True):
                yield pair
                if self._is_over():
                    return

    def _is_over(self) -> bool:
        campaign = self.campaign
        if campaign.info is None:
            return campaign.runs >= GIVE_UP_RUNS
        return not self._plan.keep_going and bool(campaign.new)

    def _draw_ahead(self) -> None:
        """Queue as many runs as the merged ones allow, and as keep every worker busy."""
        campaign, plan = self.campaign, self._plan
        size = 4 if self._workers.target.backend == "sglang" else 8
        size *= 4 if plan.prepare else 1  # Each such batch pays for a new process.
        limit = math.inf if plan.runs is None else plan.runs
        while len(self._pending) < 3 * self._workers.count:
            runs = range(self._drawn, self._drawn + size)
            if horizon(runs[-1]) > campaign.runs:
                return
            allowed = [run for run in runs if campaign_run(run, plan) < limit]
            if not allowed:
                return
            scenarios = [campaign.corpus.scenario_for(run, plan, self._space) for run in allowed]
            repeat = [index for index, run in enumerate(allowed) if run % REPEAT_EVERY == 0]
            self._pending.append(Batch(self._workers, scenarios, plan.prepare, repeat=repeat))
            self._drawn += len(allowed)

    def _merge(self, scenario: Scenario, trial: Trial) -> None:
        campaign, result = self.campaign, trial.result
        run = campaign.runs
        campaign.runs += 1
        campaign.digest = joined_digest((campaign.digest, result.digest if result else ""))
        if trial.trouble is not None:
            self._note_trouble(scenario, trial.trouble)
        elif result is None:
            campaign.refused_runs += 1
            campaign.last_refusal = trial.refusal or ""
        else:
            self._count(result, repeated=run % REPEAT_EVERY == 0)
            if not result.findings or result.findings[0].kind == "sync":
                is_rare = any(_is_rare(campaign.reached[each], run) for each in result.reached)
                campaign.corpus.offer(run, scenario, trial.marks, is_rare=is_rare)
            for finding in leading(result.findings):
                self._note_finding(run, scenario, result, finding)

    def _count(self, result: Result, *, repeated: bool) -> None:
        campaign = self.campaign
        campaign.info = campaign.info or result.info
        campaign.steps += result.steps
        campaign.repeated_runs += repeated
        campaign.tree_cores = sorted({*campaign.tree_cores, result.info.tree_core})
        campaign.unchecked = sorted({*campaign.unchecked, *result.info.unchecked})
        for situation in result.reached:
            campaign.reached[situation] = campaign.reached.get(situation, 0) + 1

    def _note_finding(self, run: int, scenario: Scenario, result: Result, finding: Finding) -> None:
        campaign, plan = self.campaign, self._plan
        found = Discovery(
            finding=finding,
            scenario=scenario,
            result=result,
            run=campaign_run(run, plan),
            found_after_s=campaign.seconds,
        )
        if plan.project.knows(finding):
            found.standing = "known"
        elif plan.wanted and not any(map(plan.wanted, result.findings)):
            found.standing = "other"
        for seen in campaign.discoveries:
            if (seen.finding.cause, seen.standing) == (finding.cause, found.standing):
                seen.hits += 1
                if not seen.shrunk and found.intricacy < seen.intricacy:
                    seen.finding, seen.scenario, seen.result = finding, scenario, result
                    self._save(seen)
                return
        campaign.discoveries.append(found)
        self._save(found)
        self._progress(campaign, "found")

    def _note_trouble(self, scenario: Scenario, message: str) -> None:
        troubles, out = self.campaign.troubles, self._plan.out
        shapes = {re.sub(r"\d+", "", trouble.message) for trouble in troubles}
        if len(troubles) < MOST_TROUBLES and re.sub(r"\d+", "", message) not in shapes:
            path = store.save_scenario(scenario, out / "troubles") if out else None
            troubles.append(Trouble(message, path))

    def _save(self, discovery: Discovery) -> None:
        if self._plan.out is not None and discovery.standing != "known":
            store.save_discovery(discovery, self._workers.target, self._plan.out)


def _is_rare(times_reached: int, run: int) -> bool:
    """Reached by under one run in 25, and not yet often enough to have been explored."""
    return times_reached <= min(run // 25, 40)
