"""A stall in words: who waits, the test that refuses it, and who holds the pools."""

from rich.text import Text

from slotsim.reports.console import text
from slotsim.sim.stalls.records import Holdings, Test, Wait


def wait_lines(wait: Wait) -> list[str]:
    behind = f" So do {', '.join(wait.behind)}." if wait.behind else ""
    lines = [f"Request {wait.request} waits.{behind}"]
    if wait.test is not None:
        lines += _test_lines(wait.test)
    return [*lines, *map(_holdings_text, wait.pools)]


def show_wait(wait: Wait | None) -> list[Text]:
    return [Text(), *(text(f"  {line}") for line in wait_lines(wait))] if wait else []


def _test_lines(test: Test) -> list[str]:
    return [f"{test.site} in {test.function}", f"  {test.source}", f"  {test.numbers}"]


def _holdings_text(pool: Holdings) -> str:
    parts = [f"{pool.free:,} free", *(f"{each.count:,} {each.holder}" for each in pool.held)]
    return f"{pool.pool}: {pool.size:,} = {' + '.join(parts)}"
