"""A stall names the test that refuses its request, from watching the engine and nothing else."""

import gc
import sys
from functools import partial

import pytest
from gate.checkouts import BACKEND, ENGINE, NEVER_SERVES, SCENARIOS, Checkout
from stalls.new_stalls import examine_with

import slotsim
from slotsim.backend.edits import Edit
from slotsim.backend.protocol import Target
from slotsim.sim.novelty.likeness import identity
from slotsim.sim.stalls.records import Share
from slotsim.sim.workers.kept import perform

ADMISSION = "backend/builtin/admission.py"
WANTS_MORE = Edit(file=ADMISSION, old="if needed + reserved >", new="if needed + 200 + reserved >")
NO_ROW = Edit(
    file=ADMISSION,
    old="if self.cache.rows.available or",
    new="if self.cache.rows.available > 99 or",
)
WANTS_NINE_MORE = (NEVER_SERVES[0], "len(self.running) + 9 < len(self.free)")
IN_A_SESSION = slotsim.loads("""
events = [
  { do = "open", session = "chat" },
  { do = "submit", id = "first", prompt = "7*40", generate = 1, session = "chat" },
  { do = "finish", id = "first" },
  { do = "submit", id = "second", prompt = "8*30", generate = 1, session = "chat" },
  { do = "submit", id = "third", prompt = "9*3", generate = 1 },
]
[sim]
model = "full"
[config]
max_total_tokens = 256
enable_streaming_session = true
""")


def stall_with(edit):
    """In a worker, since pytest's own import of slotsim leaves no text to edit."""
    (finding,) = perform(
        Target(isolated=True), partial(examine_with, edit, IN_A_SESSION), 60
    ).findings
    return finding


@pytest.fixture
def repo(tmp_path):
    return Checkout.of(tmp_path, {"engine.py": ENGINE, **SCENARIOS})


def wait_in(repo, cli, *changes):
    repo.edit(*changes)
    (finding,) = cli("run", "plain.toml", *BACKEND, "--json").json["findings"]
    assert finding["kind"] == "stall"
    return finding["wait"]


def test_the_built_in_engine_shows_the_test_its_numbers_and_the_holder():
    assert slotsim.run(IN_A_SESSION).verdict == "pass"
    wait = stall_with(WANTS_MORE).wait
    assert (wait.request, wait.behind) == ("second", ("third",))
    assert (wait.test.function, wait.test.outcome) == ("judge", True)
    assert wait.test.source == "needed + 200 + reserved > self.cache.pages.room"
    assert wait.test.numbers == "232 > 216"
    assert wait.test.terms[0] == "needed + 200 + reserved = 32 + 200 + 0"
    kv = next(pool for pool in wait.pools if pool.pool == "kv")
    assert (kv.free, kv.held) == (216, (Share(holder="held by session chat", count=40),))


def test_stalls_at_two_tests_are_two_causes():
    one, other = stall_with(WANTS_MORE), stall_with(NO_ROW)
    assert other.wait.test.source == "self.cache.rows.available > 99"
    assert one.wait.key != other.wait.key and identity(one) != identity(other)


def test_another_tracer_is_left_as_it_was(repo):
    repo.edit(WANTS_NINE_MORE)

    def tracer(*_):
        return None

    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        result = slotsim.run(repo.path / "plain.toml", backend=f"{repo.path}/engine.py:Engine")
        assert result.findings[0].wait.test and sys.gettrace() is tracer
    finally:
        sys.settrace(before)


def test_a_users_engine_is_explained_in_the_terminal_and_on_the_page(repo, cli):
    repo.edit(WANTS_NINE_MORE)
    done = cli("run", "plain.toml", *BACKEND, "--html", "page.html")
    place = repo.place_of("+ 9 <")
    assert f"Request a waits. This test refuses it:\n    {place} in has_room" in done.stdout
    assert "9 < 8 is false" in done.stdout and "mamba, 8 slots: 8 free" in done.stdout
    assert "9 &lt; 8 is false" in (repo.path / "page.html").read_text()
    (finding,) = cli("run", "plain.toml", *BACKEND, "--json").json["findings"]
    assert finding["suspects"][0]["site"] == finding["wait"]["test"]["site"] == place


def test_an_operand_is_not_worked_out_a_second_time(repo, cli):
    """A second call in the same turn would raise, and would give another number."""
    counting = """self.room() > 1000

    def room(self):
        assert self.may_ask, "asked twice"
        self.may_ask = False
        return len(self.free) + 1"""
    wait = wait_in(
        repo,
        cli,
        (NEVER_SERVES[0], counting),
        (
            "            yield Turn()\n",
            "            yield Turn()\n            self.may_ask = True\n",
        ),
    )
    assert (wait["test"]["source"], wait["test"]["numbers"]) == ("self.room() > 1000", "9 > 1000")


def test_a_flag_is_traced_to_the_earlier_turn_that_set_it(repo, cli):
    remembering = """not self.is_full and self.fits(request)

    is_full = False

    def fits(self, request):
        if len(request.tokens) * 2 > len(self.free):
            self.is_full = True
        return not self.is_full"""
    wait = wait_in(repo, cli, (NEVER_SERVES[0], remembering))
    assert (wait["test"]["function"], wait["test"]["numbers"]) == ("fits", "18 > 8")


@pytest.mark.parametrize(
    ("change", "source", "numbers"),
    [
        (
            (f"return {NEVER_SERVES[0]}", "if not self.spare: return False\n        return True"),
            "self.spare",
            "<empty list>",
        ),
        ((NEVER_SERVES[0], "len(self.spare) > 0"), "len(self.spare) > 0", "0 > 0"),
        (("self.has_room(self.waiting[0])", "self.spare"), "self.spare", "<empty list>"),
    ],
)
def test_an_empty_list_refuses_a_request_that_is_at_hand(repo, change, source, numbers):
    repo.edit(change, ("    def send(", "    spare = []\n\n    def send("))
    result = slotsim.run(repo.path / "plain.toml", backend=f"{repo.path}/engine.py:Engine")
    wait = result.findings[0].wait
    assert (wait.request, wait.test.source, wait.test.numbers) == ("a", source, numbers)
    assert wait.test.outcome is False


def test_a_view_is_not_kept_of_an_array_that_the_engine_will_resize(repo):
    growing = f"""self.grow() and {WANTS_NINE_MORE[1]}

    ids = bytearray(1)

    def view(self):
        return memoryview(self.ids)

    def grow(self):
        size = len(self.view())
        self.ids.append(0)
        return size > 0"""
    repo.edit((NEVER_SERVES[0], growing))
    result = slotsim.run(repo.path / "plain.toml", backend=f"{repo.path}/engine.py:Engine")
    assert result.findings[0].wait.test.numbers == "9 < 8"


def test_the_stall_stands_although_watching_breaks_the_engine(repo):
    repo.edit((NEVER_SERVES[0], f"1 / ('Watch' not in repr(sys.gettrace())) and {NEVER_SERVES[1]}"))
    result = slotsim.run(repo.path / "plain.toml", backend=f"{repo.path}/engine.py:Engine")
    assert (result.findings[0].kind, result.findings[0].wait.test) == ("stall", None)


def test_nothing_is_frozen_in_a_users_process(repo, monkeypatch):
    """It may have frozen its own imports, and what is alive now must still be collected."""
    repo.edit(WANTS_NINE_MORE)
    freezes = []
    monkeypatch.setattr(gc, "get_freeze_count", lambda: 1)
    monkeypatch.setattr(gc, "freeze", lambda: freezes.append(True))
    result = slotsim.run(repo.path / "plain.toml", backend=f"{repo.path}/engine.py:Engine")
    assert result.findings[0].wait.test and not freezes


def test_no_test_is_blamed_for_a_request_that_the_engine_has_lost(repo, cli):
    wait = wait_in(repo, cli, ("self.waiting.append(message)", "pass"))
    assert (wait["request"], wait["test"]) == ("a", None)
