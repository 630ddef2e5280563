"""The fuzzer: draw scenarios, run them on workers, and merge the results in run order."""

import math
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from slotsim.backend.registry import record_of
from slotsim.errors import SlotsimError
from slotsim.scenarios.events import Submit
from slotsim.scenarios.generate.scenarios import fitted
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.novelty.likeness import identity
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.results import Result, joined_digest, leading
from slotsim.sim.search import kept, store
from slotsim.sim.search.campaign import Campaign, Discovery, Trouble
from slotsim.sim.search.corpus import MOST_KEPT, Corpus, campaign_run, horizon
from slotsim.sim.search.interrupts import uninterrupted
from slotsim.sim.search.plan import DEFAULT_SECONDS, Plan, space_for
from slotsim.sim.search.shrink import shrink
from slotsim.sim.search.steering import BEARING_EVERY
from slotsim.sim.search.trials import Parcel, Trial
from slotsim.sim.workers.protocol import Workers

REPEAT_EVERY = 50
CHECKPOINT_S = 10
GIVE_UP_RUNS = 100
"""If none of this many scenarios runs, the settings are at fault."""
MOST_TROUBLES = 10
MOST_REFUSALS_COMPARED = 40

Progress = Callable[[Campaign, str], None]
"""Told of the campaign and of what is going on: `searching`, `judging`, `found` or `shrinking`."""


def fuzz(
    workers: Workers, plan: Plan, progress: Progress = lambda *_: None, oracle: Oracle | None = None
) -> Campaign:
    """Search until the budget ends, then shrink. After Ctrl-C it gives what it has."""
    search = _Search(workers, plan, progress, oracle or Oracle())
    try:
        search.explore()
        search.shrink_all()
        search.look_at_lists()
    except KeyboardInterrupt:
        search.campaign.interrupted = True
    finally:
        search.checkpoint()
    return search.campaign


class _Search:
    def __init__(self, workers: Workers, plan: Plan, progress: Progress, oracle: Oracle) -> None:
        self._workers, self._plan, self._progress, self._oracle = workers, plan, progress, oracle
        lines = oracle.comparison.lines if oracle.comparison else ()
        self._changed = frozenset(line.statement for line in lines)
        if oracle.comparison is not None:
            self._plan = replace(plan, themes=oracle.comparison.themes)
        self._space = space_for(workers, plan.space)
        self._state: Path | None = None
        resumed = None
        if plan.resume and plan.out:
            self._state = store.state_path(plan.out, workers.target, plan, oracle.rules)
            resumed = store.load_state(self._state)
        self.campaign = resumed or Campaign(
            target=replace(workers.target, files=()),
            seed=plan.seed,
            situations=tuple(sorted(workers.features.situations)),
            comparison=oracle.comparison,
            corpus=Corpus(opening=self._opening()),
        )
        self.campaign.resumed_runs, self.campaign.interrupted = self.campaign.runs, False
        for discovery in self.campaign.discoveries:
            self._save(discovery)
        self._pending: deque[Parcel] = deque()
        self._drawn = self.campaign.runs

    def explore(self) -> None:
        campaign, plan = self.campaign, self._plan
        time_s = DEFAULT_SECONDS if plan.time_s is None and plan.runs is None else plan.time_s
        started = saved = time.monotonic()
        earlier_s, spare_s = campaign.seconds, time_s or math.inf
        try:
            for scenario, trial in self._trials():
                before = time.monotonic()
                campaign.seconds = earlier_s + before - started
                found = self._judge(scenario, trial)
                now = time.monotonic()
                # Judging is not searching, but a change that fails every run must not go on for
                # ever, so only as long again as the budget goes uncounted.
                judged_s = min(now - before, spare_s)
                started, spare_s = started + judged_s, spare_s - judged_s
                with uninterrupted():
                    self._merge(scenario, trial, found)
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
                shrink(
                    *(self._workers, discovery, self._space, self._oracle.keeps),
                    faults=self._oracle.faults,
                    on_smaller=self._save,
                )

    def look_at_lists(self) -> None:
        if self.campaign.info:
            self.campaign.listing = self._oracle.listing(self._workers, self.campaign.info)

    def checkpoint(self) -> None:
        campaign, out = self.campaign, self._plan.out
        if self._state and out and campaign.info:
            with uninterrupted():
                store.save_state(self._state, campaign)
                found = [discovery.scenario for discovery in campaign.new]
                kept.write_kept(out, [*found, *campaign.corpus.scenarios])

    def _opening(self) -> list[Scenario]:
        earlier = kept.read_kept(self._plan.out) if self._plan.resume and self._plan.out else []
        return [each for scenario in earlier if (each := fitted(scenario, self._space))]

    def _trials(self) -> Iterator[tuple[Scenario, Trial]]:
        while not self._is_over():
            self._draw_ahead()
            if not self._pending:
                return
            parcel = self._pending.popleft()
            for pair in zip(parcel.scenarios, parcel.trials(), strict=True):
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
        size = record_of(self._workers.target).runs_per_job
        limit = math.inf if plan.runs is None else plan.runs
        while len(self._pending) < 3 * self._workers.count:
            runs = range(self._drawn, self._drawn + size)
            if horizon(runs[-1]) > campaign.runs:
                return
            allowed = [run for run in runs if campaign_run(run, plan) < limit]
            if not allowed:
                return
            scenarios = [
                campaign.corpus.scenario_for(run, plan, self._space, aims=bool(self._changed))
                for run in allowed
            ]
            repeat = [index for index, run in enumerate(allowed) if run % REPEAT_EVERY == 0]
            self._pending.append(
                Parcel(self._workers, scenarios, self._oracle.faults, repeat=repeat)
            )
            self._drawn += len(allowed)

    def _judge(self, scenario: Scenario, trial: Trial) -> list[Discovery]:
        """The run's findings, each with its standing. This may take long, and Ctrl-C may end it."""
        campaign, result = self.campaign, trial.result
        if result is None:
            if trial.refusal is not None and campaign.refused_runs < MOST_REFUSALS_COMPARED:
                campaign.newly_refused += self._oracle.is_newly_refused(scenario)
            return []
        self._oracle.see(scenario, result)
        run, seconds = campaign_run(campaign.runs, self._plan), campaign.seconds
        found = [
            Discovery(
                finding=each, scenario=scenario, result=result, run=run, found_after_s=seconds
            )
            for each in leading(result.findings)
        ]
        try:
            for discovery in found:
                self._progress(campaign, "judging")
                self._oracle.rule(discovery)
        except SlotsimError as error:
            self._note_trouble(scenario, f"a finding could not be judged: {error}")
            return []
        return found

    def _merge(self, scenario: Scenario, trial: Trial, found: list[Discovery]) -> None:
        campaign, result, corpus = self.campaign, trial.result, self.campaign.corpus
        run = campaign.runs
        campaign.runs += 1
        campaign.replayed_runs += corpus.opening_index(run, aims=bool(self._changed)) is not None
        campaign.digest = joined_digest((campaign.digest, result.digest if result else ""))
        if trial.trouble is not None:
            self._note_trouble(scenario, trial.trouble)
        elif result is None:
            campaign.refused_runs += 1
            campaign.last_refusal = trial.refusal or ""
        else:
            self._count(result, repeated=run % REPEAT_EVERY == 0)
            self._learn(run, scenario, trial, result, found)
            for discovery in found:
                self._note_finding(discovery)
        if campaign.runs % BEARING_EVERY == 0:
            corpus.steering.take_bearing(campaign.runs, horizon(campaign.runs), self._changed)

    def _learn(
        self, run: int, scenario: Scenario, trial: Trial, result: Result, found: list[Discovery]
    ) -> None:
        campaign, corpus = self.campaign, self.campaign.corpus
        is_clean = all(finding.kind == "sync" for finding in result.findings)
        at_old_fault = not is_clean and any(
            each.standing in ("known", "inherited") or each.finding.name for each in found[:1]
        )
        requests = sum(isinstance(event, Submit) for event in scenario.events)
        campaign.blocked_runs += at_old_fault and not result.served
        campaign.rejected_runs += is_clean and 0 < requests == len(result.rejected)
        corpus.steering.see_end(scenario, self._space.geometry, at_old_fault=at_old_fault)
        index = len(corpus.scenarios) if len(corpus.scenarios) < MOST_KEPT else -1
        is_aimed = corpus.steering.see_aims(trial.aims, self._changed, index, is_clean=is_clean)
        if is_clean or is_aimed:
            is_rare = any(_is_rare(campaign.reached[each], run) for each in result.reached)
            marks = trial.marks if is_clean else frozenset()
            corpus.offer(run, scenario, marks, is_rare=is_rare or is_aimed)

    def _count(self, result: Result, *, repeated: bool) -> None:
        campaign = self.campaign
        campaign.info = campaign.info or result.info
        campaign.steps += result.steps
        campaign.ran |= result.ran & self._changed
        campaign.repeated_runs += repeated
        campaign.tree_cores = sorted({*campaign.tree_cores, result.info.tree_core})
        campaign.unchecked = sorted({*campaign.unchecked, *result.info.unchecked})
        for situation in result.reached:
            campaign.reached[situation] = campaign.reached.get(situation, 0) + 1

    def _note_finding(self, found: Discovery) -> None:
        campaign = self.campaign
        for seen in campaign.having(found.standing):
            if identity(seen.finding) == identity(found.finding):
                seen.hits += 1
                if not seen.shrunk and found.intricacy < seen.intricacy:
                    seen.finding, seen.scenario = found.finding, found.scenario
                    seen.result, seen.why = found.result, found.why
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
        if self._plan.out is not None and discovery.standing in ("new", "other"):
            store.save_discovery(discovery, self._workers.target, self._plan.out)


def _is_rare(times_reached: int, run: int) -> bool:
    """Reached by under one run in 25, and not yet often enough to have been explored."""
    return times_reached <= min(run // 25, 40)
