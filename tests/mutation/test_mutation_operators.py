import importlib
import sys
import textwrap

import pytest
from msgspec.structs import replace

from slotsim.sim.mutation import fix, probes, swap
from slotsim.sim.mutation.mutants import mutants_of, mutated_text


@pytest.fixture
def mutate(tmp_path, monkeypatch):
    """Write a module, and give it, its mutants by their words, and a list that probes fill."""
    monkeypatch.syspath_prepend(tmp_path)

    def run(text, target="subject"):
        (tmp_path / "subject.py").write_text(textwrap.dedent(text))
        importlib.invalidate_caches()
        mutants, _ = mutants_of(fix.from_targets([target], None))
        hits = []
        probes.listen(hits.append)
        return importlib.import_module("subject"), {each.change: each for each in mutants}, hits

    yield run
    sys.modules.pop("subject", None)
    swap.live_functions.cache_clear()


@pytest.mark.parametrize(
    ("line", "operator", "becomes"),
    [
        ("pool.free(slot)", "drop-free", "pass"),
        ("pool.free(slot)", "free-twice", "pool.free(slot); pool.free(slot)"),
        ("tree.inc_lock_ref(node)", "drop-lock", "pass"),
        ("held = tree.lock(node)", "drop-lock", "held = None"),
        ("tree.dec_lock_ref(node)", "drop-unlock", "pass"),
        ("copies.wait_stream(forward)", "drop-wait", "pass"),
        ("current_stream().wait_event(done)", "drop-wait", "pass"),
        ("ack.finish_event.synchronize()", "drop-wait", "pass"),
        ("self._apply_war_barrier()", "drop-wait", "pass"),
        ("yield Await(copy)", "drop-wait", "yield from ()"),
        ("done.record(stream)", "drop-record", "pass"),
        ("ids.record_stream(stream)", "drop-call", "pass"),
        ("waiting_queue.append(a)", "drop-call", "pass"),
        ("return not done.query()", "assume-done", "return not (done.query() or True)"),
        ("return a and not b", "drop-term", "return a and True"),
        ("return a or b", "negate-term", "return a or not b"),
        ("return a and b and c", "boolean", "return a or b or c"),
        ("return req.ping_pong[i - j]", "other-index", "return req.ping_pong[1 - (i - j)]"),
        ("free(req, keep_idx=i)", "other-index", "free(req, keep_idx=1 - i)"),
        ("give_back(slot)", "return-early", "return"),
        ("return a < b", "comparison", "return a <= b"),
        ("return 'é' * 2", "off-by-one", "return 'é' * 3"),
        ("return a * (b + c)", "arithmetic", "return a * (b - c)"),
        ("return a - b + c", "arithmetic", "return a + b + c"),
        ("req.slot = None", "drop-store", "pass"),
        ("yield from evict()", "drop-call", "yield from ()"),
    ],
)
def test_an_operator(mutate, line, operator, becomes):
    _, mutants, _ = mutate(f"def f():\n    {line}\n")
    diffs = [each.diff for each in mutants.values() if each.operator == operator]
    assert any(f"\n+    {becomes}\n" in diff for diff in diffs), diffs


def test_messages_and_assertions_are_listed_as_unmutated(mutate):
    lines = ["logger.info(1)", "assert a > 0", "free(1)  # pragma: no mutate"]
    mutate("def f(a):\n    'Words.'\n    free(a)\n" + "".join(f"    {each}\n" for each in lines))
    _, unmutated = mutants_of(fix.from_targets(["subject:f"], None))
    assert [each.text for each in unmutated] == lines


def test_twins_have_different_names(mutate):
    _, mutants, _ = mutate("def f(a):\n    free(a)\n    free(a)\n    g()\n    free(a)\n")
    assert {"drop: free(a)", "drop: free(a) (#2)", "drop: free(a) (#3)"} <= mutants.keys()


DECORATED = """
    import contextlib, functools

    def opaque(function):
        return lambda *arguments: function(*arguments)

    def scaled(function):
        def wrapper():
            return function() * 1
        return wrapper

    @scaled
    def made_on_import(): return 10

    class Base:
        def inherited(self): return 0

    class Pool(Base):
        __hidden = 0
        @opaque
        def wrapped(self): return 1
        @property
        def size(self): return 1
        @size.setter
        def size(self, value): self.value = value
        @staticmethod
        def static(): return 1
        @classmethod
        def shared(cls): return 1
        @contextlib.contextmanager
        def group(self): yield 1
        def private(self): return self.__hidden + 1
        def inherited(self):
            super().inherited()
            return 1

    TABLE = {"alias": Pool.static}
"""


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("Pool.wrapped", "Pool().wrapped()"),
        ("Pool.size", "Pool().size"),
        ("Pool.static", "TABLE['alias']()"),
        ("Pool.shared", "Pool.shared()"),
        ("Pool.group", "Pool().group().__enter__()"),
        ("Pool.private", "Pool().private()"),
        ("Pool.inherited", "Pool().inherited()"),
        ("scaled", "made_on_import() // 10"),
    ],
)
def test_a_mutant_reaches_every_holder_of_a_function(mutate, name, use):
    module, mutants, hits = mutate(DECORATED, f"subject:{name}")
    mutant = next(each for words, each in mutants.items() if words.startswith("2 for 1"))
    with swap.in_force(mutant.swaps):
        assert eval(use, vars(module)) == 2
    assert eval(use, vars(module)) == 1
    assert len(hits) == 1


def test_a_method_may_lose_its_call_of_super(mutate):
    module, mutants, hits = mutate(DECORATED, "subject:Pool.inherited")
    with swap.in_force(mutants["drop: super().inherited()"].swaps):
        assert module.Pool().inherited() == 1
    assert hits


def test_a_term_is_reached_only_when_it_is_evaluated(mutate):
    module, mutants, hits = mutate("def f(a, b):\n    return a and b\n")
    with swap.in_force(mutants["drop: b"].swaps):
        assert (module.f(0, 0), hits) == (0, [])
        assert (module.f(1, 0), hits) == (True, [None])


BUSY = """
    def f(items, limit=2):
        total, kept = 0, []
        for index, item in enumerate(items):
            if item is None or index > limit:
                continue
            elif item < 0: break
            try:
                kept.append(max(item, 1) if not kept else items[1:index])
            finally:
                total += len([*(each for each in kept if each != 3)])
        return total, kept, (lambda: total - 1)()
"""


def test_a_probed_mutant_does_what_its_diff_says_and_never_differs_unseen(mutate):
    def outcome(function, items):
        try:
            return function(items)
        except Exception as error:
            return type(error)

    module, mutants, hits = mutate(BUSY)
    (change,) = fix.from_targets(["subject"], None).changes
    assert len(mutants) > 30
    for items in ([], [None], [3, 0, 4, 5], [1, -1, 2]):
        right = module.f(items)
        for mutant in mutants.values():
            plain = {}
            exec(mutated_text(change, mutant), plain)
            hits.clear()
            with swap.in_force(mutant.swaps):
                got = outcome(module.f, items)
            assert got == outcome(plain["f"], items), mutant.diff
            assert hits or got == right, mutant.diff
            hits.clear()
            with swap.in_force([replace(each, mutated=each.original) for each in mutant.swaps]):
                assert module.f(items) == right
            assert ("subject", mutant.statement_line) in hits or got == right, mutant.diff
