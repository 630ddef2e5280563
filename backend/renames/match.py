"""Pair each definition that is gone with the new one that does its work.

A wrong pair would put a station where no census holds, so in doubt there is none.
"""

from collections.abc import Collection, Iterable, Mapping

from slotsim.backend.renames.outline import Outline, name_of

SAME_FILE, ELSEWHERE, FIELD = 0.5, 0.7, 0.9
"""How alike two outlines must be. A function that has moved with its name counts as at home."""
_FEW_WORDS = 5
"""With fewer, a function is like many others, so it must keep its name or its class."""
_MARGIN = 0.02
_PART = 0.15
"""A function was split if another new one has this share of its words, and its heir does not."""


def pair_up(gone: Iterable[Outline], new: Iterable[Outline]) -> dict[str, str]:
    """The new place for each old one that has a clear heir.

    The surest pairs come first, and their new names help with the rest. So where an allocator's
    method and its callers were all renamed, the search works from the allocator outward.
    """
    left, heirs = {each.place: each for each in gone}, {each.place: each for each in new}
    helpers: dict[str, list[Outline]] = {}
    for each in heirs.values():
        if each.kind == "function":
            helpers.setdefault(each.name, []).append(each)
    pairs: dict[str, str] = {}
    while True:
        names = {name_of(old): name_of(now) for old, now in pairs.items()}
        choices = (
            _heir(old, heirs.values(), left.values(), pairs, names, helpers)
            for old in left.values()
        )
        ranked = sorted(filter(None, choices), reverse=True)
        if not ranked:
            return pairs
        for _, old, now in ranked:
            if now in heirs:
                pairs[old] = now
                del left[old], heirs[now]
                helpers.pop(name_of(now), None)


def is_gone(old: Outline, now: Mapping[str, Outline]) -> bool:
    """A name that is kept only to pass its calls on may have no callers left."""
    kept = now.get(old.place)
    return kept is None or (kept.forwards_to is not None and old.forwards_to is None)


def _heir(
    old: Outline,
    candidates: Collection[Outline],
    gone: Collection[Outline],
    pairs: Mapping[str, str],
    names: Mapping[str, str],
    helpers: Mapping[str, list[Outline]],
) -> tuple[float, str, str] | None:
    words = frozenset(names.get(word, word) for word in old.words)
    scope = pairs.get(old.scope, old.scope)
    scored: list[tuple[float, Outline, frozenset[str]]] = []
    for each in candidates:
        if each.kind != old.kind or (words and words.isdisjoint(each.words)):
            continue
        whole = _with_helpers(each, helpers, old.file, words)
        likeness = max(_overlap(words, each.words), _overlap(words, whole))
        if likeness >= _needed(old, each, scope) and _takes_the_same(old, each):
            scored.append(
                (likeness + (each.scope == scope) / 5 + (each.name == old.name) / 10, each, whole)
            )
    # A caller that was renamed too must not be taken for the rest of an extraction.
    callers = [each.words - {old.name} for each in gone if old.name in each.words and each != old]
    inner = {each.name for _, each, _ in scored}
    scored = [
        (score, each, whole)
        for score, each, whole in scored
        if inner.isdisjoint(each.words)
        or all(_overlap(caller, each.words - inner) < SAME_FILE for caller in callers)
    ]
    # A helper that was extracted may hold most of the code, but its caller does the whole job.
    outermost = [
        one
        for one in scored
        if not any(
            other.kind == "function" and one[1].name in other.words for _, other, _ in scored
        )
    ]
    if not scored:
        return None
    score, heir, whole = max(outermost or scored, key=lambda each: each[0])
    rivals = (one for one, each, _ in scored if each is not heir and each.name not in heir.words)
    if any(score - rival < _MARGIN for rival in rivals):
        return None
    if old.kind == "function" and _was_split(words, words - whole, heir, candidates):
        return None
    return score, old.place, heir.place


def _needed(old: Outline, heir: Outline, scope: str) -> float:
    if heir.scope == scope:
        return FIELD if old.kind == "field" else SAME_FILE
    if old.kind == "field" or (len(old.words) < _FEW_WORDS and heir.name != old.name):
        return 2
    return SAME_FILE if heir.name == old.name or heir.file == old.file else ELSEWHERE


def _with_helpers(
    outline: Outline, helpers: Mapping[str, list[Outline]], home: str, old_words: frozenset[str]
) -> frozenset[str]:
    """Its words, with those of the new functions that it calls in place of their names.

    Away from the old function's file only its neighbours count, or any caller would seem the heir.
    """
    names = (outline.words - old_words).intersection(helpers) if outline.kind == "function" else ()
    called = [each for name in names for each in helpers[name] if outline.file in (home, each.file)]
    return outline.words.union(*(each.words for each in called)) - {each.name for each in called}


def _overlap(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / len(one | other) if one or other else 1


def _takes_the_same(old: Outline, heir: Outline) -> bool:
    """Our hooks read arguments by position. A parameter may be renamed, but not moved."""
    positions = {name: index for index, name in enumerate(heir.parameters)}
    return all(positions.get(name, index) == index for index, name in enumerate(old.parameters))


def _was_split(
    words: frozenset[str], missing: frozenset[str], heir: Outline, others: Collection[Outline]
) -> bool:
    least = max(2, _PART * len(words))
    return any(
        each.kind == "function"
        and each.file == heir.file
        and len(missing & each.words) >= least
        and len(words & each.words) >= len(each.words) / 2
        for each in others
    )
