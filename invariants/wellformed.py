"""A census that misuses its records is the backend's error, and never the engine's finding."""

from typing import get_args

from slotsim.errors import SlotsimError, suggest
from slotsim.invariants.holds import Mode, Pool, Rule, Tier, holder_name

_MODES, _RULES, _TIERS = get_args(Mode), get_args(Rule), get_args(Tier)


def refuse_malformed(pool: Pool) -> None:
    if problem := _problem_of(pool):
        raise SlotsimError(f"the backend's census of {pool.name} {problem}".rstrip())


def _problem_of(pool: Pool) -> str | None:
    if pool.rule not in _RULES:
        return f"has the unknown rule {pool.rule!r}. {suggest(str(pool.rule), _RULES)}"
    if pool.tier not in _TIERS:
        return f"has the unknown tier {pool.tier!r}. {suggest(str(pool.tier), _TIERS)}"
    if pool.aliases and pool.rule == "refcounted":
        return "has aliases. In a refcounted pool, give them as entries."
    for hold in pool.holds:
        if hold.mode not in _MODES:
            problem = f"the unknown mode {hold.mode!r}. {suggest(str(hold.mode), _MODES)}"
        elif not hold.protected and hold.mode not in ("read", "write"):
            problem = "protected=False, which only a read or a write may have."
        elif hold.cache_group and pool.rule != "refcounted":
            problem = "a cache_group, which only a refcounted pool may have."
        else:
            continue
        return f"gives {holder_name(hold.party, hold.name)} {problem}"
    return None
