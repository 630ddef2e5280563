"""Single rules of blame, each on the smallest case that needs it."""

from types import SimpleNamespace

from blame.planting import planted
from blame.test_suspects import SHARED

import slotsim
from slotsim.backend.builtin.pages import Pages
from slotsim.backend.edits import swapped
from slotsim.backend.loading import load
from slotsim.backend.protocol import Target
from slotsim.sim.blame import examine, source
from slotsim.sim.blame.handovers import unbalanced
from slotsim.sim.blame.repeats import repeat_clues
from slotsim.sim.blame.scene import scene_of
from slotsim.sim.blame.scope import Scope
from slotsim.sim.blame.subjects import TREE, Reading
from slotsim.sim.blame.suspects import own_clues
from slotsim.sim.blame.trace import Act, Call
from slotsim.sim.blame.watch import Change
from slotsim.sim.hunks.guilt import with_guilty
from slotsim.sim.hunks.records import Guilty, Hunk
from slotsim.sim.results import Finding, Suspect


def wrong_among(*readings, keeper=None):
    changes = [Change(at, *readings[at : at + 2]) for at in range(len(readings) - 1)]
    watch = SimpleNamespace(changes=changes, subject=SimpleNamespace(keeper=keeper))
    return [each.act for each in unbalanced(watch)]


def test_a_change_that_is_made_up_for_does_not_hide_an_earlier_one():
    assert wrong_among(*(Reading((), excess=n) for n in (0, -4, 0, 9, -55, 9, 10, 9))) == [2]
    assert wrong_among(*(Reading((), excess=n) for n in (0, 9, 0))) == []


def test_a_borrowed_slot_went_wrong_where_the_tree_last_let_it_go():
    owners = ((TREE,), (), (TREE,), (), ("the free list",))
    assert wrong_among(*map(Reading, owners), keeper=TREE) == [2]


def test_a_give_back_that_is_repeated_is_a_clue():
    def repeats(new):
        scenario, engine = slotsim.loads(SHARED), load(Target())
        with planted((Pages.release, "self.tree.unlock(holding.lock)", new)):
            result = examine(engine, scenario)
            scene = scene_of(engine, scenario, result, result.findings[0], Scope(Target()))
        return [clue.act.call.name for clue in own_clues(scene) if clue.sort == "repeat"]

    assert repeats("self.tree.unlock(holding.lock); self.tree.unlock(holding.lock)") == ["release"]
    assert repeats("self.tree.unlock(holding.lock); self.kv.free(self.kv.free_list[:1])") == []


def test_a_question_that_is_named_like_a_free_may_be_repeated():
    def repeats(has_result):
        call = Call(Counted.read.__code__, {}, {}, None)
        act = Act(call, None, 1, 0)
        call.acts.append(act)
        code = call.code.replace(co_name="free_pages")
        act.callees += [Call(code, {}, {}, act, [], True, has_result, (call,)) for _ in range(2)]
        return len(list(repeat_clues(SimpleNamespace(acts=[act]))))

    assert (repeats(has_result=False), repeats(has_result=True)) == (1, 0)


class Counted:
    count = 3

    def read(self):
        return Counted.count


def test_a_method_that_names_its_own_class_can_be_experimented_on():
    code = Counted.read.__code__
    with swapped([(Counted.read, source.compiled(source.parse(code), code))]):
        assert Counted.read.__code__ is not code and Counted().read() == 3


def test_a_hunk_is_responsible_only_with_no_rival_and_no_doubt():
    cure = Suspect(site="a.py:9", function="c", why="it passes", responsible=True)
    finding = Finding(kind="leak", message="", suspects=(cure,))
    hunk, rival = (Hunk(site=f"a.py:{line}", function="f", diff="") for line in (1, 5))

    def responsible(**more):
        guilty = Guilty(outcome="found", hunks=(hunk,), count=1, total=5, tries=5, **more)
        return [each.site for each in with_guilty(finding, guilty).suspects if each.responsible]

    assert responsible() == [hunk.site]
    assert responsible(rivals=(rival,)) == responsible(why="a nearby scenario fails alike") == []
