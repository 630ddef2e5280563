"""A scenario for each thing that a client can add, by the situation that it reaches."""

import slotsim


def case(events, tables=""):
    return slotsim.loads(f"events = [{events}]\n{tables}")


WARM = '{do="submit", id="warm", prompt="42*128", generate=2}, {do="finish", id="warm"},'
LATER = '{do="finish", id="a"}, {do="submit", id="later", prompt="42*128 43*70", generate=2},'
ONE_ROW = "[config]\nmax_running_requests = 1"

CASES = {
    "prefill-only": case(
        '{do="submit", id="busy", prompt="50*9", generate=9}, {do="decode", id="busy"},'
        '{do="submit", id="a", prompt="42*128", generate=0},' + LATER
    ),
    "parallel-samples": case('{do="submit", id="a", prompt="42*130", generate=3, n=3},' + LATER),
    "ignore-eos": case(
        '{do="submit", id="a", prompt="42*9", generate=9, ignore_eos=true,'
        " stop=[10, 11, 12, 13, 14, 15, 16, 17]}"
    ),
    "cache-salt": case(
        WARM + '{do="submit", id="a", prompt="42*129", generate=2, cache_salt="Tenant"},'
        '{do="finish", id="a"},'
        '{do="submit", id="same", prompt="42*130", generate=2, cache_salt="Tenant"}'
    ),
    "logprob-start": case(
        WARM + '{do="submit", id="a", prompt="42*200", generate=5, logprob_start=0}',
        "[config]\nchunked_prefill_size = 128",
    ),
    "skip-insert": case(
        '{do="submit", id="a", prompt="42*128", generate=2, skip_insert=true},' + LATER
    ),
    "plain-turn": case(
        '{do="open", session="s", streaming=false},'
        '{do="submit", id="first", prompt="42*70", generate=3, session="s"},'
        '{do="finish", id="first"},'
        '{do="submit", id="a", prompt="43*5", generate=3, session="s"},'
        '{do="submit", id="branch", prompt="44*5", generate=3, session="s"},'
        '{do="finish", id="branch"}'
    ),
    "abort-all": case(
        '{do="submit", id="a", prompt="42*9", generate=30},'
        '{do="submit", id="b", prompt="43*9", generate=30},'
        '{do="submit", id="queued", prompt="44*9", generate=30},'
        '{do="decode", id="b"}, {do="abort_all"}',
        "[config]\nmax_running_requests = 2",
    ),
    "timeout-waiting": case(
        '{do="submit", id="busy", prompt="42*9", generate=30},'
        '{do="submit", id="a", prompt="43*9", generate=1}',
        f"[sim]\nwaiting_timeout_ms = 50\n{ONE_ROW}",
    ),
    "timeout-running": case(
        '{do="submit", id="a", prompt="42*9", generate=30}',
        "[sim]\nrunning_timeout_ms = 50\n[config]\ndisable_overlap_schedule = true",
    ),
    "timeout-session": case(
        '{do="open", session="s", timeout_ms=500},'
        '{do="submit", id="first", prompt="42*70", generate=3, session="s"},'
        '{do="wait", ms=2000}, {do="submit", id="a", prompt="43", generate=1, session="s"}',
        "[config]\nenable_streaming_session = true",
    ),
}


def check_result(name, result):
    """What a sound engine answers."""
    assert (result.findings, result.skipped) == ((), ())
    assert name in result.reached
    lengths = {request: len(tokens) for request, tokens in result.outputs.items()}
    assert set(result.rejected) == ({"a"} if name.startswith("timeout") else set())
    match name:
        case "prefill-only":
            assert (lengths["a"], result.reached["prefix-hit"]) == (0, 1)
        case "parallel-samples":
            assert lengths == {"a#1": 3, "a#2": 3, "a#3": 3, "later": 2}
        case "ignore-eos":
            assert lengths["a"] == 9
        case "cache-salt":
            assert result.reached["prefix-hit"] == 1
        case "logprob-start" | "skip-insert":
            assert "prefix-hit" not in result.reached
        case "plain-turn":
            assert result.reached["prefix-hit"] == 2
        case "abort-all":
            assert max(lengths.values()) < 6 and lengths["queued"] == 0
        case "timeout-running":
            assert 0 < lengths["a"] < 30
        case "timeout-session":
            assert "session-close" in result.reached
