"""One pool's line of a balance check: what each key means, and what the numbers add up to."""

import re
from dataclasses import dataclass, field

from slotsim.scenarios.logs.reading import PoolSum

_ROLES = {
    # In mid 2025 the first `available_size` included the evictable, and these two broke it down.
    "free part": r"(?:self\.)?token_to_kv_pool\w*\.available_size\(\)",
    "evictable part": r"(?:self\.)?(?:tree_cache\.)?evictable_size\(\)",
    "available": r"avail(?:able)?(?:_size|_tokens|_token_size)?|free_list|free",
    "evictable": r"evict(?:able)?(?:_size_?|_tokens)?",
    "protected": r"protected(?:_size_?|_tokens)?",
    "session_held": r"session_held(?:_size|_tokens|_slots)?",
    "uncached": r"uncached(?:_size)?",
    "withheld": r"withheld",
    "double_owned": r"double_owned",
    "total": r"total(?:_size|_tokens)?|expected(?:_size)?|size|max_total_num_tokens?"
    r"|tokens_per_layer",
}
_DIAGNOSTIC = re.compile(r"duplicate|free_and_cached|leaked|used|page_size|rank|diff|delta|^[dt]p$")
_TERMS = (
    "accounted",
    "available",
    "evictable",
    "protected",
    "session_held",
    "uncached",
    "withheld",
)
_INCLUSIVE_KEYS = ("available_size", "available_token_size")
_POOL_WORD = re.compile(r"(full|swa|mamba)_|_(full|swa|mamba)$")
_SHOWN_IDS = 12


def classify(key: str) -> tuple[str | None, str | None]:
    """The role of a key in the sum, and the pool that the key itself names."""
    word = _POOL_WORD.search(key)
    pool = pool_of(word[1] or word[2]) if word else None
    bare = _POOL_WORD.sub("", key.rpartition(".")[2].removesuffix("()"))
    if bare == "size" and not re.search(r"(?:pool|allocator)\.size", key):
        return None, None
    for role, pattern in _ROLES.items():
        if re.fullmatch(pattern, key if role.endswith("part") else bare):
            return role, pool
    return None, None


def pool_of(tag: str) -> str:
    """Our name for the pool that the engine tags so. Any other tag is a pool of that name."""
    if tag in ("full", "kv", "token") or re.fullmatch(r"(?:[dtpe]p|rank)=?\d+", tag):
        return "kv"
    if re.fullmatch(r"window(?:_\d+)?", tag):
        return "swa"
    return {"mamba-active": "mamba", "mamba-int8": "checkpoint"}.get(tag, tag)


@dataclass
class Tally:
    """The numbers of one line, as they are met."""

    pool: str | None = None
    tag: str = ""
    values: dict[str, int] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    strangers: dict[str, int] = field(default_factory=dict)
    ids: tuple[int, ...] | None = None
    excuse: str = ""
    """Why the engine itself does not hold this line to its total."""
    damage: str = ""

    def add_stranger(self, key: str, value: int) -> None:
        if value and not _DIAGNOSTIC.search(key) and len(self.strangers) < 8:
            self.strangers[key[-40:]] = value

    @property
    def name(self) -> str:
        return self.pool or ("req" if self.keys.get("total") == "total_size" else "kv")

    @property
    def inclusive(self) -> bool:
        """The older wordings give one `available_size` for free and evictable, then the total."""
        roles = list(self.values)
        plain = self.keys.get("available") in _INCLUSIVE_KEYS and "evictable" not in roles
        return plain and "total" in roles[roles.index("available") :] and self.name == "kv"

    @property
    def recognisable(self) -> bool:
        """Whether it is a pool's line even with no headline, and not just any `total=`."""
        counted = self.inclusive or bool({"evictable", "session_held"} & self.values.keys())
        return bool(self.tag and self.pool in ("kv", "swa", "mamba", "checkpoint", "req")) or (
            counted and {"total", "available"} <= self.values.keys()
        )


def add_up(tally: Tally, *, busy: bool, decode_server: bool) -> PoolSum:
    terms = _terms(tally)
    total = tally.values.get("total")
    missing = _missing(tally, busy=busy)
    notes = [
        f"{name}={value} cannot be right: that counter is broken, whether or not a slot is lost."
        for name, value in tally.values.items()
        if value < 0
    ]
    delta = None if missing or total is None else sum(terms.values()) - total
    ids = None
    if tally.excuse:
        delta, missing = None, []
        notes.append(tally.excuse)
    if delta is not None:
        ids = _trusted_ids(tally, delta, notes)
        notes += _cautions(tally, delta, busy=busy)
        if doubt := _doubt(tally, delta, decode_server=decode_server, confirmed=ids is not None):
            delta, missing = None, [doubt]
    return PoolSum(
        pool=tally.name,
        total=total,
        terms=tuple(terms.items()),
        delta=delta,
        leaked_ids=ids,
        notes=tuple(f"{tally.name}: {note}" for note in notes),
        missing=tuple(f"{tally.name}: {what}" for what in missing),
    )


def _terms(tally: Tally) -> dict[str, int]:
    values = dict(tally.values)
    parts = values.get("free part", 0), values.get("evictable part", 0)
    if tally.inclusive and sum(parts) == values["available"]:
        values["available"], values["evictable"] = parts
    elif not tally.inclusive:
        for role, part in (("available", "free part"), ("evictable", "evictable part")):
            if part in values:
                values.setdefault(role, values[part])
    terms = {role: values[role] for role in _TERMS if role in values}
    if "double_owned" in values:
        terms["double_owned"] = -values["double_owned"]
    return terms


def _missing(tally: Tally, *, busy: bool) -> list[str]:
    """A paste may drop a term that is 0. A line that just stops may have been cut short."""
    if "accounted" in tally.values:
        return []
    needed = ["total", "available"]
    goes_on = tally.ids or tally.values.keys() & {"protected", "session_held", "uncached"}
    if not (goes_on or tally.inclusive or tally.name == "req" or tally.tag == "mamba-active"):
        needed.append("evictable")
    if busy:
        needed.append("uncached")
    present = {*tally.values, *_terms(tally)}
    absent = [f"{role}=" for role in needed if role not in present]
    missing = [f"the rest of its line ({', '.join(absent)})"] if absent else []
    return [tally.damage] if tally.damage else missing


def _doubt(tally: Tally, delta: int, *, decode_server: bool, confirmed: bool) -> str:
    if tally.name == "req" and decode_server and "rows" not in tally.keys.values():
        return "the true total: a disaggregated decode server prints it without pre_alloc_size"
    extra = sum(tally.strangers.values())
    if delta and not confirmed and delta * (delta + extra) <= 0:
        return f"whether {', '.join(tally.strangers)} belongs in the sum, which decides its sign"
    return ""


def _cautions(tally: Tally, delta: int, *, busy: bool) -> list[str]:
    notes = [
        f"{key}={value} is not a term that slotsim knows, and is left out of the sum."
        for key, value in tally.strangers.items()
    ]
    locked = tally.values.get("protected", 0)
    held = busy or tally.values.get("session_held") or tally.values.get("uncached")
    if locked > 0 and not held:
        notes.append(f"protected={locked} at idle is a lock that was never released.")
    if delta < 0 and "protected" not in tally.values and "evictable" in tally.values:
        notes.append("protected= is not in the log, and is taken as 0.")
    if tally.name == "req" and delta > 0:
        notes.append("on a disaggregated decode server the printed total is too small.")
    return notes


def _trusted_ids(tally: Tally, delta: int, notes: list[str]) -> tuple[int, ...] | None:
    """The engine prints all ids less the free and the cached, which is not always the lost."""
    if not tally.ids:
        return None
    ids = tuple(sorted(set(tally.ids) - {0}))
    if ids and len(ids) == -delta:
        if 0 in tally.ids:
            notes.append("the printed id 0 is the reserved slot, not a lost one.")
        return ids
    if ids and delta:
        shown = ", ".join(map(str, ids[:_SHOWN_IDS])) + (", ..." if len(ids) > _SHOWN_IDS else "")
        notes.append(f"the printed ids ({shown}) do not number {delta:+}, so none is named lost.")
    return None
