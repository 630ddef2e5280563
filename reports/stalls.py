"""A stall in words: who waits, the test that refuses it, and who holds the pools."""

from rich.text import Text

from slotsim.reports.console import count, text
from slotsim.sim.stalls.records import Holdings, Test, Wait

MOST_NAMED = 5


def wait_lines(wait: Wait) -> list[str]:
    others = f", and with it {_some(wait.behind)}" if wait.behind else ""
    lines = [f"Request {wait.request} waits{others}."]
    if wait.test is not None:
        lines[0] += " These tests refuse it, in turn:" if wait.earlier else " This test refuses it:"
        lines += [line for test in (*wait.earlier, wait.test) for line in _test_lines(test)]
    else:
        lines[0] += " No test was seen to refuse it."
    if wait.pools:
        lines += ["Who holds the pools:", *map(_holdings_line, wait.pools)]
    return lines


def show_wait(wait: Wait | None) -> list[Text]:
    if wait is None:
        return []
    places = {_place(test) for test in (wait.test, *wait.earlier) if test}
    lines = (text(f"  {line}", "cyan" if line in places else "") for line in wait_lines(wait))
    return [Text(), *lines]


def _place(test: Test) -> str:
    return f"  {test.site} in {test.function}"


def _test_lines(test: Test) -> list[str]:
    outcome = str(test.outcome).lower()
    is_plain = test.numbers.lower() == outcome
    return [
        _place(test),
        f"    {test.source}" + f" is {outcome}" * is_plain,
        *[f"    {test.numbers} is {outcome}"] * (not is_plain),
        *(f"      {term}" for term in test.terms),
    ]


def _holdings_line(pool: Holdings) -> str:
    size = count(pool.size, "slot")
    if pool.tokens_per_id > 1:
        size = f"{count(pool.size, 'page')} of {pool.tokens_per_id:,} tokens"
    parts = [f"{pool.free:,} free", *[f"{pool.evictable:,} evictable"] * bool(pool.evictable)]
    parts += [f"{share.count:,} {share.holder}" for share in pool.held]
    return f"  {pool.pool}, {size}: {_some(parts, most=MOST_NAMED + 2)}"


def _some(items: tuple[str, ...] | list[str], most: int = MOST_NAMED) -> str:
    more = len(items) - most
    return ", ".join(items[:most]) + f" and {more:,} more" * (more > 0)
