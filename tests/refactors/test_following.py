"""Which definition counts as the heir of one that is gone, from the texts alone."""

import sys
from types import ModuleType

import pytest
from refactors import hooked
from refactors.checkouts import COMMON, Change, release_root
from sglang_backend.planted import in_worker

from slotsim.backend.edits import Edit
from slotsim.backend.releases import locate
from slotsim.backend.renames import diff, outline
from slotsim.backend.sglang.layout import heirs, published, survey
from slotsim.backend.sglang.layout.current import Layout
from slotsim.backend.sglang.layout.survey import Sources, Survey
from slotsim.backend.sglang.record import RECORD
from slotsim.sim.novelty.former import followed

FIRST = "    tree.insert(request.key, request.row)\n    tree.count(request.length)\n"
SECOND = "    pool.free(request.tail)\n    tree.unlock(request.lock, request.node)\n"
OLD = f"def release(request, tree, pool):\n{FIRST}{SECOND}"
POOL = "class Pool:\n    def __init__(self):\n        self.ids = [1]\n\n"
POOL += "    def take(self):\n        return self.ids.pop()\n"


def function(name, body, parameters="request, tree, pool"):
    return f"def {name}({parameters}):\n{body}\n\n"


def renamed(tmp_path, before, **after):
    for name, text in after.items():
        (tmp_path / f"{name}.py").write_text(text)
    texts = {tmp_path / f"{name}.py": None for name in after} | {tmp_path / "a.py": before}
    return dict(diff.renamed_in(texts, tmp_path))


RETIRE = function("retire", FIRST + SECOND)


@pytest.mark.parametrize(
    ("after", "heir"),
    [
        ({"a": RETIRE}, "a.py:retire"),
        ({"a": "", "b": OLD}, "b.py:release"),
        ({"b": RETIRE}, "b.py:retire"),
        ({"a": function("retire", FIRST + SECOND + "    log.note(request)\n")}, "a.py:retire"),
        (
            {
                "a": function("retire", "    _most(request, tree, pool)\n    request.node\n")
                + function("_most", FIRST + SECOND)
            },
            "a.py:retire",
        ),
        (
            {"a": function("release", "    return retire(request, tree, pool)\n") + RETIRE},
            "a.py:retire",
        ),
    ],
    ids=["renamed", "moved", "both", "and-edited", "helper-extracted", "old-name-kept"],
)
def test_an_heir_is_found(tmp_path, after, heir):
    assert renamed(tmp_path, OLD, **after) == {"a.py:release": heir}


@pytest.mark.parametrize(
    "after",
    [
        function("retire", "    log.note(request.name, time.now())\n"),
        function("half_a", FIRST) + function("half_b", SECOND),
        function("release_now", FIRST + SECOND) + function("other", FIRST + SECOND),
        function("retire", FIRST + SECOND, "tree, request, pool"),
        function("release", "    _most(request, tree, pool)\n    request.row = None\n")
        + function("_most", FIRST + SECOND),
        "def retire(:",
    ],
    ids=["unrelated", "split", "twins", "other-order", "only-extracted", "no-python"],
)
def test_in_doubt_there_is_no_heir(tmp_path, after):
    assert renamed(tmp_path, OLD, a=after) == {}


def test_a_caller_in_another_file_is_not_the_heir(tmp_path):
    caller = function("loop", "    retire(request, tree, pool)\n    request.done = True\n")
    assert renamed(tmp_path, OLD, a=RETIRE, b=caller) == {"a.py:release": "a.py:retire"}


def test_a_field_is_followed_only_if_it_is_used_as_before(tmp_path):
    same = POOL.replace("ids", "unused")
    assert renamed(tmp_path, POOL, a=same) == {"a.py:Pool.ids": "a.py:Pool.unused"}
    other = same.replace("[1]", "ones(8, dtype=bool)").replace("pop", "argmax")
    assert renamed(tmp_path, POOL, a=other) == {}


def test_callers_are_found_outward_from_what_they_call(tmp_path):
    def texts(low, middle, top):
        parts = (
            (low, FIRST + SECOND),
            (middle, f"    {low}(x)\n    x\n"),
            (top, f"    {middle}(x)\n    x\n"),
        )
        return "".join(function(name, body, "x") for name, body in parts)

    found = renamed(tmp_path, texts("aa", "bb", "cc"), a=texts("p", "q", "r"))
    assert found == {"a.py:aa": "a.py:p", "a.py:bb": "a.py:q", "a.py:cc": "a.py:r"}


def test_a_cure_follows_new_names_and_new_files():
    cure = Edit(file="a.py", old="release(x)", new="x and release(x)")
    edits = followed([cure], (("pkg/a.py:release", "pkg/b.py:retire"),))
    assert Edit(file="pkg/b.py", old="retire(x)", new="x and retire(x)") in edits
    assert followed([cure], ()) == [cure]


@pytest.fixture
def no_parsing(monkeypatch):
    for module in (diff, survey):
        monkeypatch.setattr(module, "outlines_of", None)


def test_a_change_that_renames_nothing_is_not_parsed(tmp_path, no_parsing):
    assert renamed(tmp_path, OLD, a=OLD.replace("pool.free", "pool.keep") + POOL) == {}


def test_a_file_that_only_calls_a_renamed_method_is_not_parsed(tmp_path, no_parsing):
    mixin = "class Mixin:\n    def run(self):\n        self.take()\n"
    assert renamed(tmp_path, mixin, a=mixin.replace("take", "pull")) == {}


def test_far_apart_versions_are_not_paired(tmp_path, no_parsing):
    many = "".join(function(f"old_{n}", FIRST) for n in range(diff.MOST_LOST_NAMES + 1))
    assert renamed(tmp_path, many, a=many.replace("old_", "new_")) == {}


@pytest.mark.sglang
def test_no_release_is_parsed_even_if_every_file_is_edited(no_parsing):
    for release in RECORD.releases:
        assert survey.survey(Sources(locate(RECORD, release), {})) == Survey()
    for release in (RECORD.releases[0], RECORD.releases[-1]):
        plain = Sources(locate(RECORD, release), {})
        edited = {
            file: f"{text}#" for file in published.index().files if (text := plain.text(file))
        }
        assert survey.survey(Sources(locate(RECORD, release), edited)) == Survey()


@pytest.mark.sglang
def test_with_no_base_a_function_is_followed_and_a_field_is_only_guessed():
    change = Change().rename("checkpoint_kv_cache", "publish").rename("staged_pages", "later")
    found = survey.survey(Sources(release_root(), change.texts))
    assert list(found.renamed.values()) == ["sglang/srt/mem_cache/common.py:publish"]
    assert {(outline.name_of(old), new) for old, new in found.lost.items()} == {
        ("staged_pages", ("later",))
    }


@pytest.mark.sglang
def test_a_pair_of_the_diff_counts_only_once_it_has_happened():
    pair = ("sglang/srt/mem_cache/common.py:release_kv_cache", "sglang/srt/mem_cache/common.py:x")
    assert survey.survey(Sources(release_root(), {}), (pair,)) == Survey()


@pytest.mark.sglang
def test_every_hooked_function_has_a_published_outline():
    """If this fails, run `python tests/refactors/published.py`."""
    assert published.index().releases == RECORD.releases
    assert in_worker(hooked.hooked).keys() <= {row.place for row in published.rows()}


@pytest.mark.sglang
def test_a_name_that_the_base_had_changed_already_is_followed_again():
    change = Change().rename("release_kv_cache", "third")
    found = survey.survey(
        Sources(release_root(), change.texts), ((f"{COMMON}:second", f"{COMMON}:third"),)
    )
    # A finding is `formerly` the first of these, and must match the base's.
    assert list(map(outline.name_of, found.renamed)) == ["second", "release_kv_cache"]
    assert (set(found.renamed.values()), found.lost) == ({f"{COMMON}:third"}, {})


@pytest.mark.sglang
def test_a_function_that_passes_its_calls_on_has_no_heir_but_the_one_it_calls():
    """A hook on the copy, which nothing calls, would take the station away without a word."""
    change = Change().edit(COMMON, "def release_kv_cache(", "def legacy(")
    change.add(COMMON, "\ndef release_kv_cache(req, tree_cache):\n    tree_cache.let_go(req)\n")
    assert survey.survey(Sources(release_root(), change.texts)) == Survey()
    change.edit(COMMON, "tree_cache.let_go(req)", "legacy(req, tree_cache)")
    found = survey.survey(Sources(release_root(), change.texts))
    assert found.renamed == {f"{COMMON}:release_kv_cache": f"{COMMON}:legacy"}


@pytest.mark.parametrize(
    ("old", "now"), [("Tree._evict", "Evictor.evict"), ("release_kv_cache", "release")]
)
def test_a_moved_function_is_not_taken_for_a_namesake_at_its_old_home(monkeypatch, old, now):
    texts = {
        "engine.before": "class Tree:\n    def evict(self): ...\ndef release(): ...\n",
        "engine.after": "class Evictor:\n    def evict(self): ...\ndef release(): ...\n",
    }
    for name, text in texts.items():
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
        exec(text, vars(sys.modules[name]))
    monkeypatch.setattr(heirs, "LAYOUT", Layout())
    heirs.LAYOUT._add(f"engine/before.py:{old}", f"engine/after.py:{now}")
    before, after = map(sys.modules.get, texts)
    owner, home = (before.Tree, after.Evictor) if "." in old else (before, after)
    assert heirs.heir_of(owner, outline.name_of(old)) == (home, outline.name_of(now))
