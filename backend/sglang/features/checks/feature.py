"""Switch SGLang's own checks on, and let one raise only where slotsim has nothing to say itself.

Ours name the slot and its life, where SGLang's give a sum. But SGLang's know its private lists,
such as the order of eviction, and the idle one can kill a real server by being wrong.
"""

from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.reader import reporting
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.source import Function, Hook
from slotsim.backend.sglang.stations.stepper import Stepper, Visit
from slotsim.errors import SlotsimError
from slotsim.invariants.checker import Checker
from slotsim.invariants.holds import Census
from slotsim.invariants.violation import Violation
from slotsim.scenarios.settings import Sim

_CHECKER = "managers.scheduler_components.invariant_checker:SchedulerInvariantChecker"
_LEAVE_THE_TREE = ("prefill", "decode", "idle")
"""At most they evict, and the next donation's check sees that."""


class OwnChecks(Feature):
    @staticmethod
    def prepare(sim: Sim) -> None:
        envs = source.find("environ:envs")
        switches = {
            "SGLANG_ENABLE_STRICT_MEM_CHECK_DURING_IDLE": sim.own_checks or sim.idle_check,
            # Any level but 0 checks. Those above it also add lines that a server's log lacks.
            "SGLANG_ENABLE_STRICT_MEM_CHECK_DURING_BUSY": -int(sim.own_checks),
            "SGLANG_ENABLE_RUNNING_REQS_CHECK": sim.own_checks,
        }
        for name, value in switches.items():
            if hasattr(envs, name):
                getattr(envs, name).set(value)

    def __init__(self, stepper: Stepper, sim: Sim) -> None:
        super().__init__(stepper, sim)
        tree = stepper.reader.tree
        # The cache's own wrapper skips the check while a session holds slots, and runs only idle.
        core = getattr(tree.cache, "tree_core", None) if sim.own_checks and tree.enabled else None
        self._check_tree: Function | None = getattr(core, "sanity_check", None)
        self._logs_idle_check = sim.idle_check
        self._whole_count, self._is_put_off = 0, False

    def after_step(self, visit: Visit) -> None:
        if self._check_tree is None or visit.station in _LEAVE_THE_TREE:
            return
        if self.stepper.reader.tree.transfers():
            return  # Some of its lists catch up only with a transfer's acknowledgement.
        # It walks the whole tree, so it runs only as often as the census does.
        self._is_put_off = self._whole_count == self.stepper.reader.whole_count
        if self._is_put_off:
            return
        self._whole_count = self.stepper.reader.whole_count
        check = Visit(visit.station, visit.requests, self._check_tree, variant=visit.variant)
        with self.stepper.reader.tree.quiet():
            self.stepper.call(check, [], [])

    def amend(self, census: Census) -> Census:
        """No step follows a run's last census. A failure here brings a replay, which has none
        of its checks put off."""
        stepper, check = self.stepper, self._check_tree
        if not (self._is_put_off and check) or census.part or stepper.requests:
            return census
        if stepper.reader.tree.transfers():
            return census
        self._is_put_off = False
        try:
            with stepper.reader.tree.quiet():
                check([], [])
        except BaseException as error:
            panicked = type(error).__name__ == "PanicException"
            if isinstance(error, SlotsimError) or not (panicked or isinstance(error, Exception)):
                raise
            crash = stepper.device.lanes.explain(error)
            failure = Violation("crash", None, (), crash.message, crash=crash)
            return reporting(census, [failure])
        return census

    def _check(self, real: Function, *arguments: Any, **keywords: Any) -> None:
        try:
            real(*arguments, **keywords)
        except Exception as error:
            if isinstance(error, SlotsimError) or not self._is_overruled():
                raise

    def _is_overruled(self) -> bool:
        stepper = self.stepper
        if stepper.inside("idle"):
            if self._logs_idle_check:
                return False
            if stepper.frontend.live:
                return True  # That is a stall, or else a later idle turn checks again.
        is_idle = stepper.inside("idle") and not stepper.requests
        census = stepper.reader.read(stepper.holders(), idle=is_idle)
        holds = (hold for pool in census.pools for hold in pool.holds)
        # SGLang's sums leave out what a plugin has declared.
        has_extras = any(hold.party == "extra" and len(hold.ids) for hold in holds)
        stepper.needs_whole = not has_extras and bool(Checker().check_census(census))
        return has_extras or stepper.needs_whole

    stations = (
        Hook(_check, (f"{_CHECKER}.run", f"{_CHECKER}.self_check_during_busy"), required=False),
        Hook(_check, (f"{_CHECKER}.check_admitted",), required=False),
        Hook(_check, (f"{_CHECKER}._report_leak",), required=False),
        Hook(_check, (f"{_CHECKER}._check_req_pool",), required=False),
    )


FEATURE = OwnChecks
