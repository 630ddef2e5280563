"""Operations, streams, threads and servers, each through the real runner."""

import json
import os
import queue
import subprocess
import sys

import greenlet
import pytest
import toy_servers
from toy_servers import Copier, Pair, Small, Storer

import slotsim
from slotsim.backend.operations import Event, Flag, Lanes, Queue, Stream, Thread, Timer
from slotsim.backend.protocol import Await, Engine, Features
from slotsim.invariants.step import Step
from slotsim.sim.runner import execute

FEATURES = Features(events=frozenset(), refusal_exits=(), keys=frozenset(), situations=frozenset())
TWO = """events = [
  { do = "submit", id = "a", prompt = "1*8", generate = 1 },
  { do = "submit", id = "b", prompt = "2*9", generate = 1 },
]
"""


def scenario(latencies="", events=TWO):
    return slotsim.loads(f"{events}\n[sim]\nlatency_ms = {{ {latencies} }}")


def run(backend, text=None, observers=()):
    engine = Engine(lambda *_, **__: backend, FEATURES)
    return execute(text or scenario(), engine, observers=observers)


def play(script, latencies=""):
    """Run `script` as the first turn of a server that has no clients."""
    empty = scenario(latencies, "events = []")
    server = Small(empty)
    scripts = iter([script(server) or ()])
    server.turn = lambda: (yield from next(scripts, ()))
    return run(server, empty)


def kinds(result):
    return [finding.kind for finding in result.findings]


@pytest.mark.parametrize(("engine", "lane"), [(Copier, "write"), (Storer, "store"), (Pair, "wire")])
@pytest.mark.parametrize(
    ("waits", "latency_ms", "found"),
    [(False, 20, ["content"]), (False, 0, []), (True, 20, []), (True, 10**9, [])],
)
def test_a_slot_reused_under_a_slow_copy_gives_a_wrong_token(
    engine, lane, waits, latency_ms, found
):
    timed = scenario(f"{lane} = {latency_ms}")
    result = run(engine(timed, waits=waits), timed)
    assert kinds(result) == found
    assert found or result.served == 2


def test_a_loop_that_only_asks_hears_at_once_and_does_not_stall():
    timed = scenario("write = 1e9", 'events = [{ do="submit", id="a", prompt="1", generate=1 }]')
    result = run(Copier(timed, waits=False), timed)
    assert (kinds(result), result.served) == ([], 1)
    assert 10**9 < result.virtual_ms <= 10**9 + 3 and result.steps < 50


def test_a_run_does_not_end_with_an_operation_in_flight():
    def lose_a_slot(server):
        yield from ()
        server.stream.launch("load", server.free.pop)

    result = play(lose_a_slot, "load = 500")
    assert kinds(result) == ["leak"] and result.virtual_ms >= 500


def test_one_stream_keeps_its_order_and_two_do_not():
    times = {}

    def script(server):
        first, second, third = (Stream(server.lanes, name) for name in "abc")

        def launch(stream, name):
            stream.launch("load", lambda: times.update({name: server.lanes.env.now}))

        launch(first, "slow")
        event = first.record_event()
        launch(first, "behind it")
        launch(second, "apart")
        second.wait_event(event)
        launch(second, "behind the event")
        third.wait_stream(first)
        launch(third, "behind the stream")
        assert not (event.query() or third.query())
        yield Await(event)
        assert (server.now_ms, event.query(), third.query()) == (10, True, False)

    assert kinds(play(script, "load = [10, 5, 1, 2, 3]")) == []
    wanted = {"apart": 1, "slow": 10, "behind the event": 12, "behind it": 15}
    assert times == wanted | {"behind the stream": 18}


@pytest.mark.parametrize("how", ["nothing", "early event", "event", "stream", "query", "await"])
def test_order_comes_from_waits_and_never_from_timing(how):
    answers = []

    def script(server):
        lanes, other = server.lanes, Stream(server.lanes, "other")
        early = server.stream.record_event()
        first = server.stream.launch("write")
        yield Await(Timer(lanes, 100))
        assert first.done
        if how.endswith("event"):
            other.wait_event(early if how == "early event" else server.stream.record_event())
        elif how == "stream":
            other.wait_stream(server.stream)
        elif how == "query":
            first.query()
        elif how == "await":
            yield Await(first)
        second = other.launch("load")
        here = Event(lanes).record()
        answers.extend(map(first.happens_before, (second, here, first)))
        answers.append(second.happens_before(first))

    play(script)
    on_host = how in ("query", "await")
    assert answers == [on_host or how in ("event", "stream"), on_host, False, False]


@pytest.mark.parametrize("how", ["nothing", "queue", "flag", "join"])
def test_a_thread_passes_on_what_it_has_waited_for(how):
    answers = []

    def script(server):
        lanes = server.lanes
        call, acks, flag = server.stream.launch("store"), Queue(lanes), Flag(lanes)
        thread = Thread(lanes, lambda: (server.stream.synchronize(), acks.put(1), flag.set()))
        ways = {"nothing": Timer(lanes, 100), "queue": acks, "flag": flag, "join": thread}
        yield Await(ways[how])
        if how == "queue":
            acks.get()
        answers.append((call.done, call.happens_before(Event(lanes).record())))

    assert kinds(play(script)) == []
    assert answers == [(True, how != "nothing")]


def test_threads_sleep_time_out_and_take_turns_in_order():
    log = []

    def script(server):
        lanes, jobs = server.lanes, Queue(server.lanes)

        def take(name):
            try:
                log.append((name, jobs.get(timeout_ms=30), lanes.env.now))
            except queue.Empty:
                log.append((name, None, lanes.env.now))

        def give():
            Timer(lanes, 7).wait()
            jobs.put("x")
            jobs.put("y")
            log.append((takers[2].join(timeout_ms=1), takers[2].join(), lanes.env.now))

        takers = [Thread(lanes, lambda name=name: take(name)) for name in "abc"]
        yield Await(Thread(lanes, give))

    assert kinds(play(script)) == []
    assert log == [("a", "x", 7), ("b", "y", 7), ("c", None, 30), (False, True, 30)]


def test_an_exception_in_a_thread_is_a_crash_unless_it_is_the_adapters():
    def failing(error):
        def io_thread():
            raise error

        def script(server):
            yield from ()
            Thread(server.lanes, io_thread)

        return script

    (finding,) = play(failing(OSError("the store is down"))).findings
    assert (finding.kind, finding.function) == ("crash", "io_thread")
    assert finding.message == "OSError: the store is down"
    with pytest.raises(slotsim.SlotsimError, match="ours"):
        play(failing(slotsim.SlotsimError("ours")))


def test_threads_that_never_end_hold_up_nothing_and_are_unwound():
    unwound = []

    def script(server):
        def heartbeat():
            try:
                while True:
                    Timer(server.lanes, 5).wait()
            finally:
                try:
                    Flag(server.lanes).wait()
                finally:
                    unwound.append(True)

        Thread(server.lanes, heartbeat)
        yield Await(Timer(server.lanes, 12))

    result = play(script)
    assert (kinds(result), result.virtual_ms, unwound) == ([], 12, [True])


def test_a_loop_in_a_greenlet_can_block_deep_inside():
    empty = scenario("load = 9", "events = []")
    lanes = Lanes(empty.sim.latency_ms, pause=lambda on: body.parent.switch(Await(on)))
    server = Small(empty, lanes=lanes)

    def loop():
        server.stream.launch("load")
        server.stream.synchronize()
        for signal in server.signals:
            body.parent.switch(signal)

    body = greenlet.greenlet(loop)
    server.step = lambda _: body.switch()
    moments = []
    assert kinds(run(server, empty, [moments.append])) == []
    assert moments[0].time_ms == 9


def never_set(server):
    yield Await(Flag(server.lanes))


def copy_for_ever(server):
    def again():
        server.stream.launch("load", again)

    yield from ()
    again()


def sleep_for_ever(server):
    while True:
        yield Await(Timer(server.lanes, 1))


@pytest.mark.parametrize(
    ("script", "words"),
    [(never_set, "never comes"), (copy_for_ever, "without end"), (sleep_for_ever, "never ends")],
)
def test_endless_waits_and_work_are_stalls(script, words):
    (finding,) = play(script).findings
    assert finding.kind == "stall" and words in finding.message


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda server: server.stream.launch("laod"), "no lane.*load"),
        (lambda server: server.stream.launch("load").wait(), "made a call that blocks"),
        (lambda server: Await("copy"), "cannot be waited for"),
        (lambda server: Await(Timer(Small(scenario()).lanes, 1)), "not its `lanes`"),
    ],
)
def test_misuse_is_the_backends_error(misuse, words):
    with pytest.raises(slotsim.SlotsimError, match=words):
        play(lambda server: (misuse(server) for _ in "."))


def test_a_message_goes_only_where_it_is_routed():
    pair = Pair(scenario())
    pair.route = lambda message: ["decode"] if message.id == "b" else ["prefill", "decode"]
    result = run(pair)
    assert result.served == 1
    assert [(f.kind, f.requests, f.server) for f in result.findings] == [
        ("stall", ("b",), "decode")
    ]
    pair = Pair(scenario())
    pair.route = lambda message: ["encode"]
    with pytest.raises(slotsim.SlotsimError, match="not a list of its servers"):
        run(pair)


def test_every_server_must_drain():
    pair = Pair(scenario())
    pair.servers["prefill"].release = lambda name: None
    found = {(finding.kind, finding.server) for finding in run(pair).findings}
    assert found == {("leak", "prefill")}


def test_one_idle_server_does_not_end_the_run_for_a_busy_one():
    empty = scenario(events="events = []")
    pair = Pair(empty)
    decode = pair.servers["decode"]

    def turn():
        yield Await(Timer(pair.lanes, 10**6))
        decode.free.pop()
        yield Step("evict")

    decode.turn = turn
    assert [(f.kind, f.server) for f in run(pair, empty).findings] == [("leak", "decode")]


def test_reports_name_the_server_only_where_there_are_several(cli, tmp_path):
    file = tmp_path / "two.toml"
    file.write_text(TWO)

    def command(name, *flags):
        return cli("run", str(file), "--backend", f"{toy_servers.__file__}:{name}", *flags).stdout

    document = json.loads(command("LeakyPair", "--trace", "--json"))
    (finding,) = document["findings"]
    assert (finding["kind"], finding["server"]) == ("leak", "decode")
    assert [line["after"] for line in finding["life"]] == ["request a", "nobody"]
    assert {line["server"] for line in document["trace"]} == {"prefill", "decode"}
    assert " on decode (" in command("LeakyPair")
    assert '"server"' not in cli("run", "refusal-leak", "--trace", "--json").stdout


def test_digests_are_equal_across_processes_and_hash_seeds():
    code = (
        "import sys, slotsim\n"
        "for name in ('Copier', 'Storer', 'Pair'):\n"
        "    print(slotsim.run(slotsim.loads(sys.argv[1]), backend=f'{sys.argv[2]}:{name}').digest)"
    )
    timed = scenario("write = [3, 0], store = [9, 1], wire = [0.1, 7]")
    here = [run(engine(timed), timed).digest for engine in (Copier, Storer, Pair)]
    assert not set(here) & {run(engine(scenario())).digest for engine in (Copier, Storer, Pair)}
    for seed in "12":
        command = [sys.executable, "-c", code, slotsim.dumps(timed), toy_servers.__file__]
        printed = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed})
        assert printed.decode().split() == here
