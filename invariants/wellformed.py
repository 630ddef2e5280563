"""A census that misuses its records is the backend's error, and never the engine's finding."""

from typing import get_args

from slotsim.errors import SlotsimError, suggest
from slotsim.invariants.holds import Census, Counted, Mode, Party, Pool, Rule, Tier, holder_name

_MODES, _RULES, _TIERS = get_args(Mode), get_args(Rule), get_args(Tier)
_PARTIES, _COUNTED = get_args(Party), get_args(Counted)


def refuse_malformed(census: Census) -> None:
    if not census.pools:
        raise SlotsimError("the backend's census has no pool, so nothing would be checked.")
    if len({pool.name for pool in census.pools}) < len(census.pools):
        raise SlotsimError("the backend's census has two pools with one name.")
    for pool in census.pools:
        if problem := _problem_of(pool):
            raise SlotsimError(f"the backend's census of {pool.name} {problem}".rstrip())


def _problem_of(pool: Pool) -> str | None:
    if pool.rule not in _RULES:
        return f"has the unknown rule {pool.rule!r}. {suggest(str(pool.rule), _RULES)}"
    if pool.tier not in _TIERS:
        return f"has the unknown tier {pool.tier!r}. {suggest(str(pool.tier), _TIERS)}"
    if pool.aliases and pool.rule == "refcounted":
        return "has aliases. In a refcounted pool, give them as entries."
    for counter in pool.counters:
        if counter.counts not in _COUNTED:
            return f"has a counter of {counter.counts!r}. {suggest(str(counter.counts), _COUNTED)}"
    for hold in pool.holds:
        if hold.party not in _PARTIES:
            problem = f"the unknown party {hold.party!r}. {suggest(str(hold.party), _PARTIES)}"
        elif hold.mode not in _MODES:
            problem = f"the unknown mode {hold.mode!r}. {suggest(str(hold.mode), _MODES)}"
        elif not hold.protected and hold.mode not in ("read", "write"):
            problem = "protected=False, which only a read or a write may have."
        elif hold.cache_group and pool.rule != "refcounted":
            problem = "a cache_group, which only a refcounted pool may have."
        else:
            continue
        return f"gives {holder_name(hold.party, hold.name)} {problem}"
    return None
