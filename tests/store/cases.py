"""Scenarios in which a prompt comes back from the store, and what each must reach."""

from typing import NamedTuple

from sglang_backend.traffic import finish, scenario, submit

from slotsim.tokens import continuation

SETTLE = {"do": "wait", "ms": 20_000}
WARM = (submit("warm", "42*128 44", 1), finish("warm"))
STORED = (*WARM, SETTLE, {"do": "flush"})
RETURNS = submit("back", "42*128 43*3", 4)
AGAIN = (SETTLE, submit("again", "42*128 43*3", 4))
ANSWER = continuation((42,) * 128 + (43,) * 3, 4)
IN_READ = {"do": "transfer", "id": "back"}
ABORT = {"do": "abort", "id": "back"}
A_ROUND = {"do": "wait", "rounds": 1}


def fail(call, how="miss", **fields):
    return {"do": "fail", "call": call, "how": how, **fields}


def with_store(*events, model="full", policy="wait_complete", config=None, **sim):
    sizes = {"max_total_tokens": 1024, "page_size": 16, "hicache_storage_prefetch_policy": policy}
    if "mamba" in model:
        sizes["mamba_track_interval"] = 64
    if "swa" in model:
        sizes["swa_full_tokens_ratio"] = 0.75
    sim = {"model": model, "store": True, "prefetch_threshold": 16, **sim}
    return scenario(*events, sim=sim, **sizes | (config or {}))


class Case(NamedTuple):
    events: tuple
    reaches: set
    avoids: frozenset = frozenset()
    policy: str = "wait_complete"

    def scenario(self, **settings):
        """Each ends with the prompt once more, which shows what the first return left behind."""
        return with_store(*self.events, *AGAIN, policy=self.policy, **settings)

    def problems(self, result):
        answers = {result.outputs.get("again"), ANSWER if ABORT in self.events else None}
        answers.add(None if ABORT in self.events else result.outputs.get("back"))
        return [
            *(f"{each.kind}: {each.message}" for each in result.findings),
            *(f"skipped {each}" for each in result.skipped),
            *(f"never {each}" for each in sorted(self.reaches - result.reached.keys())),
            *(f"met {each}" for each in sorted(self.avoids & result.reached.keys())),
            *["a wrong answer"] * (answers - {None} != {ANSWER}),
        ]


_HIT, _CUT = {"store-read", "store-hit", "load-back"}, {"prefetch-cut-short"}
_ON_HOST = {"do": "wait", "ms": 100}
_SLOW_READ = (*STORED, fail("read", "slow"), RETURNS)


def _after(failure, *ending):
    if failure["call"] == "write":
        return (failure, *STORED, RETURNS, *ending)
    return (*STORED, failure, RETURNS, *ending)


CASES = {
    "hit": Case((*STORED, RETURNS), {"store-write", *_HIT}, _CUT),
    "slow read, awaited": Case(_SLOW_READ, _HIT, _CUT),
    "slow read, timed out": Case(_SLOW_READ, _CUT, policy="timeout"),
    "best effort": Case((*STORED, RETURNS), {"store-write"}, {"store-hit"}, "best_effort"),
    "lookup misses": Case(_after(fail("lookup")), {"store-miss"}),
    "lookup raises": Case(_after(fail("lookup", "error")), {"store-error"}),
    "read misses": Case(_after(fail("read")), {"store-read-short"}),
    "read is partial": Case(_after(fail("read", "partial")), {"store-read-short"}),
    "read raises": Case(_after(fail("read", "error")), {"store-error"}),
    "write misses": Case(_after(fail("write")), {"store-write-short"}),
    "write is partial": Case(_after(fail("write", "partial")), {"store-write-short"}),
    "write raises": Case(_after(fail("write", "error")), {"store-error"}),
    "abort in a lookup": Case(_after(fail("lookup", "slow"), A_ROUND, ABORT), {"abort-in-lookup"}),
    "abort in a slow read": Case((*_SLOW_READ, IN_READ, ABORT), {"abort-in-read", "store-read"}),
    "abort in a partial read": Case(
        _after(fail("read", "partial"), IN_READ, ABORT), {"abort-in-read"}
    ),
    "abort in a read that raises": Case(
        _after(fail("read", "error"), IN_READ, A_ROUND, ABORT), {"abort-in-read", "store-error"}
    ),
    "abort before the timeout": Case(
        (*_SLOW_READ, IN_READ, ABORT), {"abort-in-read"}, policy="timeout"
    ),
    "abort in a write": Case(
        (fail("write", "slow"), *WARM, _ON_HOST, RETURNS, {"do": "decode", "id": "back"}, ABORT),
        {"abort-in-backup", "store-write"},
    ),
}
