"""A rejection needs a cause that the scenario gives."""

import pytest

import slotsim
from slotsim.invariants.rejections import Rejections
from slotsim.invariants.step import Excuse, Output
from slotsim.scenarios.events import Close, Open, Submit


def turn(name, **more):
    return Submit(id=name, prompt="7*10", generate=5, **more)


OPEN, FIRST, LAST = Open("s"), turn("a", session="s"), turn("z", session="s")
ANSWERED = Output("a", end="abort")
CASES = [
    # The excuse, a history that bears it out, and one that does not.
    (Excuse("too-long", 20), [OPEN, FIRST, ANSWERED, LAST], [turn("a"), turn("z")]),
    (Excuse("no-memory", 30, slack=1), [turn("a"), turn("z")], [turn("z")]),
    (Excuse("queue-full", 1), [turn("z"), turn("a"), ANSWERED], [turn("a"), ANSWERED, turn("z")]),
    (Excuse("priority"), [turn("z"), turn("a", priority=1)], [turn("z"), turn("a")]),
    (Excuse("turn-in-flight"), [OPEN, FIRST, LAST, ANSWERED], [OPEN, FIRST, ANSWERED, LAST]),
    (Excuse("session-closed"), [OPEN, Close("s"), LAST], [OPEN, LAST]),
    (Excuse("session-closed"), [LAST, OPEN], [turn("z")]),
]


def violations(history, excuses):
    rejections = Rejections()
    for each in history:
        rejections.check(each) if isinstance(each, Output) else rejections.see(each)
    return rejections.check(Output("z", end="rejected", reason="No.", excuses=excuses))


@pytest.mark.parametrize(("excuse", "founded", "unfounded"), CASES)
def test_an_excuse_must_be_borne_out(excuse, founded, unfounded):
    assert violations(founded, (excuse,)) == []
    (violation,) = violations(unfounded, (excuse,))
    assert violation.message.startswith('request z was rejected with "No.", but ')


def test_any_of_several_will_do_and_a_backend_that_names_none_is_believed():
    assert violations([turn("z")], (Excuse("priority"), Excuse("too-long", 14))) == []
    assert violations([turn("z")], None) == []
    assert "no cause" in violations([turn("z")], ())[0].message


@pytest.mark.sglang
@pytest.mark.slow
def test_a_session_that_has_lost_track_of_its_turn_fails_until_the_release_that_fixed_it(request):
    witness = request.config.rootpath / "docs/sglang-findings/dropped-turn-blocks-session.toml"
    (finding,) = slotsim.run(witness).findings
    assert finding.name == witness.stem and "had been answered" in finding.message
    assert slotsim.run(witness, engine="0.5.22").verdict == "pass"
