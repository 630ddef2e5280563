"""The engine's errors that carry no sum: a pool that ran out, or a slot with two owners."""

import re

from slotsim.scenarios.logs.page import phrase
from slotsim.scenarios.logs.reading import Symptom, Verdict

REACH_CHARACTERS = 900
"""How far an error's counts may lie behind its first words."""

_WORDINGS: tuple[tuple[str, Verdict, str | None], ...] = (
    ("Can not alloc mamba cache", "exhaustion", "mamba"),
    ("Can not alloc int8 mamba checkpoint slot", "exhaustion", "checkpoint"),
    ("Not enough space for mamba ping pong idx", "exhaustion", "mamba"),
    ("Not enough space for mamba cache", "exhaustion", "mamba"),
    ("alloc_req_slots runs out of memory", "exhaustion", "req"),
    ("Prefill out of memory.", "exhaustion", "kv"),
    ("Decode out of memory.", "exhaustion", "kv"),
    ("Out of memory. Try to lower your batch size", "exhaustion", "kv"),
    ("Cannot alloc mamba for load_back", "exhaustion", "mamba"),
    ("free_pages is empty but the batch requires new pages", "exhaustion", "kv"),
    ("alloc_with_virtual: out of physical room", "exhaustion", "kv"),
    ("failed to allocate logical KV slots", "exhaustion", "kv"),
    ("Hisparse allocation failed in alloc", "exhaustion", "kv"),
    ("Logical allocation failed in alloc", "exhaustion", "kv"),
    ("Retraction host KV pool exhausted", "exhaustion", "host"),
    ("Retraction auxiliary host allocation failed", "exhaustion", "host"),
    ("Not enough host memory for a mamba host-only checkpoint", "exhaustion", "host"),
    ("host mem pool alloc failed", "exhaustion", "host"),
    ("KV double free: sub-pool", "surplus", "kv"),
    ("shares a page with the one ending at", "surplus", "kv"),
    ("double free: duplicate pages in class", "surplus", "kv"),
    ("double-free or never-allocated", "surplus", "kv"),
    ("double free? mamba_index is None", "surplus", "mamba"),
    ("request must have req_pool_idx", "surplus", "req"),
    ("Double-alloc detected", "surplus", "host"),
    ("Double-free detected", "surplus", "host"),
    ("Host pages cannot be freed more than once", "surplus", "host"),
    ("KV page use-after-free", "surplus", "kv"),
    ("MambaSlotDoubleFree", "surplus", "mamba"),
    ("pool-bytes memory leak detected", "crash", None),
    ("KV length out of bounds", "crash", None),
)
ERRORS = {
    phrase(re.sub(r"[.?]", r"\\\g<0>", words.lower())): (words.rstrip("."), verdict, pool)
    for words, verdict, pool in _WORDINGS
}

_SQUEEZED = {pattern: words.lower().replace(" ", "") for pattern, (words, *_) in ERRORS.items()}

_BAND = re.compile(r"(?:band|allocator)\('?(swa|window|mamba)\w*'?\)")
_NUMBER = r"(\d{1,18})"
_WANTED = phrase(rf"(?:try to allocate |num_reqs=|len\(needing\)=){_NUMBER}")
_TRACKED = phrase(rf"len\(untracked\)={_NUMBER}, per_request={_NUMBER}")
_FREE = phrase(rf"available_size(?:\(\))?={_NUMBER}")
_EVICTABLE = phrase(rf"evictable_size_?(?:\(\))?={_NUMBER}")
_AVAILABLE = phrase(rf"ava(?:il|li)able (full|swa|mamba|) (?:tokens)? : {_NUMBER}")


def errors_in(lower: str) -> list[re.Pattern[str]]:
    """Those of `ERRORS` that a text has. This is quicker than a search for each."""
    squeezed = lower.replace(" ", "")
    return [pattern for pattern, words in _SQUEEZED.items() if words in squeezed]


def read_error(pattern: re.Pattern[str], preceding: str, following: str) -> Symptom:
    """The symptom for one of `ERRORS`, given the text around its words, in lower case."""
    wording, verdict, pool = ERRORS[pattern]
    if wording.endswith("sub-pool") and re.match(r" ?[1-9]", following):
        pool = "swa"
    elif pool == "kv" and (band := _BAND.search(preceding)):
        pool = "swa" if band[1] == "window" else band[1]
    if verdict == "crash":
        summary = f'the engine\'s own check failed ("{wording}")'
        return Symptom(verdict=verdict, pool=None, summary=summary, wording=wording)
    if verdict == "surplus":
        summary = f'a {pool} slot has two owners, or is free twice ("{wording}")'
        return Symptom(verdict=verdict, pool=pool, summary=summary, wording=wording)
    # Another rank's copy may follow, and its counts are not ours.
    following = pattern.split(following, maxsplit=1)[0]
    wanted = _first(_WANTED, following)
    notes: tuple[str, ...] = ()
    counts: tuple[int, ...] = ()
    if wanted is not None:
        if tracked := _TRACKED.search(following):
            wanted += int(tracked[1]) * int(tracked[2])
        pool, free, evictable = _short_pool(pool, wanted, following)
        notes = (_explain(wanted, free, evictable),) if free is not None else ()
        counts = (free or 0, evictable) if pool in ("kv", "swa") else ()
    summary = f'{pool} ran out ("{wording}")'
    return Symptom(
        verdict=verdict,
        pool=pool,
        summary=summary,
        wording=wording,
        notes=notes,
        token_counts=counts,
    )


def _first(pattern: re.Pattern[str], text: str) -> int | None:
    return int(match[1]) if (match := pattern.search(text)) else None


def _short_pool(pool: str | None, wanted: int, text: str) -> tuple[str | None, int | None, int]:
    """The pool that could not give `wanted`, with its free and evictable counts."""
    counts: dict[str, tuple[int, int]] = {}
    parts = _AVAILABLE.split(text)
    for name, whole, rest in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        free = _first(_FREE, rest)
        pair = int(whole) if free is None else free, _first(_EVICTABLE, rest) or 0
        counts.setdefault("kv" if name in ("", "full") else name, pair)
    if pool != "kv" or not counts:
        return pool, _first(_FREE, text), 0
    short = [name for name in ("kv", "swa") if name in counts and counts[name][0] < wanted]
    # With both short of free tokens, one that eviction could not have helped is the cause.
    name = min(short, key=lambda name: sum(counts[name]) >= wanted, default="kv")
    return (name, *counts[name]) if name in counts else (name, None, 0)


def _explain(wanted: int, free: int, evictable: int) -> str:
    counts = f"{wanted:,} wanted, {free:,} free"
    if free >= wanted:
        return f"{counts}: enough by count, but a request may need a whole page or several slots."
    if free + evictable >= wanted:
        return f"{counts} and {evictable:,} evictable: eviction did not deliver."
    return f"{counts}{f' and {evictable:,} evictable' if evictable else ''}: the pool is full."
