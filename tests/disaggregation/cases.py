"""Scenarios of two servers, each with what it must reach and how its requests must end."""

from dataclasses import dataclass, field

from sglang_backend.traffic import finish, scenario, submit

from slotsim.tokens import continuation

RADIX = {"disaggregation_decode_enable_radix_cache": True}
OFFLOAD = {"disaggregation_decode_enable_offload_kvcache": True}
WITH_STORE = {"store": True, "prefetch_threshold": 4}


def pair(*events, sim=None, **config):
    return scenario(*events, sim={"model": "full", "disaggregated": True, **(sim or {})}, **config)


def event(do, request=None, **fields):
    return {"do": do, **({"id": request} if request else {}), **fields}


def fail(how, call="wire", **fields):
    return event("fail", call=call, how=how, **fields)


A = submit("a", "42*30")
IN_WRITE = (fail("slow", ms=200), A, event("transfer", "a"))
ABORTED_IN_WRITE = (*IN_WRITE, event("abort", "a", side="decode"))
DECODING = (
    *(submit("a", "42*30", 16), submit("b", "43*9", 16)),
    *(event("decode", "a", times=2), event("decode", "b", times=2)),
)
RETRACTED = (*DECODING, event("retract"))
PAUSED = (*DECODING, event("pause", side="decode"), event("wait", rounds=4), event("resume"))
TRAFFIC = (
    *(submit("a", "42*150", 6), submit("b", "43*9", 10), finish("a")),
    submit("c", "42*150 44*5", 3),
)
_ANSWERED = " ".join(map(str, (*(42,) * 32, *continuation((42,) * 32, 12), 7)))
GOES_ON = (submit("a", "42*32", 12), finish("a"), event("wait", ms=200), submit("b", _ANSWERED))


@dataclass(frozen=True)
class Case:
    events: tuple
    reaches: str
    ends_early: str = ""
    """The requests that get an error or are aborted. All others get their whole answer."""
    sim: dict = field(default_factory=dict)
    config: dict = field(default_factory=dict)
    since: str = "0.5.18"
    """An older release takes another way through it."""

    def scenario(self, sim=None, **config):
        return pair(*self.events, sim=self.sim | (sim or {}), **self.config | config)

    def problems(self, result):
        asked = {each["id"]: each["generate"] for each in self.events if each["do"] == "submit"}
        short = [name for name in asked if len(result.outputs.get(name, ())) < asked[name]]
        problems = [each.message for each in (*result.findings, *result.risks)]
        problems += [f"no {each}" for each in self.reaches.split() if each not in result.reached]
        return problems + [f"{short} ended early"] * (short != self.ends_early.split())


CHUNKS = Case(TRAFFIC, "chunked-prefill prefix-hit", config={"chunked_prefill_size": 64})
CASES = {
    "a failed write": Case((fail("miss"), A), "write-failed release-deferred", "a", since="0.5.21"),
    "a partial write": Case((fail("partial"), A), "write-partial", "a"),
    "a write that lands after its failure": Case(
        (fail("late"), A, finish("a"), event("wait", ms=70_000), submit("b", "43*30")),
        "write-late timeout-release",
        "a",
        since="0.5.23",
    ),
    "an abort on decode in a write": Case(
        ABORTED_IN_WRITE, "abort-in-write-decode release-deferred", "a"
    ),
    "an abort on prefill in a write": Case(
        (*IN_WRITE, event("abort", "a", side="prefill")),
        "abort-in-write-prefill",
        "a",
        since="0.5.20",
    ),
    "a slow message": Case((fail("slow", "message", side="decode"), A), "message-delayed"),
    "failed look-ups": Case(
        (fail("miss", "bootstrap"), fail("error", "bootstrap"), A), "look-up-failed"
    ),
    "a request that reaches decode late": Case(
        (A | {"side": "prefill", "lag_ms": 50},),
        "optimistic-prefill",
        config={"prefill": {"optimistic_prefill_attempts": 1}},
    ),
    "requests that reach one side": Case(
        (A | {"side": "decode"}, submit("b", "43*30", side="prefill")),
        "timeout-transfer timeout-bootstrap",
        "a b",
    ),
    "a timeout where decode seldom polls": Case(
        (A | {"side": "decode"},),
        "timeout-transfer",
        "a",
        config={"decode": {"disaggregation_decode_polling_interval": 16}},
    ),
    "logprobs behind a hit on decode": Case(
        (A, finish("a"), submit("b", "42*31", logprob_start=4)),
        "decode-prefix-hit logprob-start",
        config={"decode": RADIX},
    ),
    "a running timeout on prefill": Case(
        (submit("a", "42*150"),),
        "timeout-running",
        "a",
        sim={"running_timeout_ms": 5},
        since="1.0.1",
        config={"chunked_prefill_size": 64},
    ),
    "a retraction to the host pool": Case(RETRACTED, "retraction-to-host retraction-restored"),
    "a pause": Case(PAUSED, "rebootstrap"),
    "an abort of a rebootstrap in its write": Case(
        (
            *PAUSED[:-1],
            *(fail("slow", id="a", ms=200), event("resume"), event("wait", ms=60)),
            event("abort", "a", side="prefill"),
        ),
        "rebootstrap abort-in-write-prefill",
        "a",
        since="0.5.20",
    ),
    "a draft's KV that prefill's tree had from a longer prompt": Case(
        (submit("a", "42*129", 1), finish("a"), submit("b", "42*128")),
        "draft-kv-compared",
        sim={"model": "mamba"},
        since="1.0.1",
        config={
            "mamba_radix_cache_strategy": "extra_buffer",
            "mamba_track_interval": 128,
            "speculative_algorithm": "NEXTN",
        },
    ),
    "a hit on decode": Case(TRAFFIC, "decode-prefix-hit", config={"decode": RADIX}),
    "a hit in decode's host cache": Case(
        (A, finish("a"), event("wait", ms=100), event("evict", pool="kv", count=99), *GOES_ON[3:]),
        "load-back decode-prefix-hit",
        config={"decode": RADIX | {"enable_hierarchical_cache": True}},
    ),
    "an offload that prefill reads": Case(
        GOES_ON, "offload store-hit", sim=WITH_STORE, config={"page_size": 4, "decode": OFFLOAD}
    ),
}
