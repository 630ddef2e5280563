"""Show a search as it goes, on standard error: live on a terminal, and as plain lines elsewhere."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from rich.live import Live
from rich.spinner import Spinner

from slotsim.reports.console import console, count, text
from slotsim.reports.gate import title_of
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.events import (
    Blaming,
    Found,
    Judging,
    RunEnded,
    SearchEvent,
    Shrinking,
    Surveying,
)

LINE_EVERY_S = 10
_STAGES = (Shrinking, Blaming, Surveying)
"""Each may be long and has no events of its own, so its start always gets a line."""


@contextlib.contextmanager
def search_progress() -> Iterator[Callable[[Campaign, SearchEvent], None]]:
    errors = console(sys.stderr)
    spinner = Spinner("dots", text("starting the engine"))
    last_line = time.monotonic()

    def show(campaign: Campaign, event: SearchEvent) -> None:
        nonlocal last_line
        if isinstance(event, Found):
            found = event.discovery
            if found.path:
                errors.print(text(f"found {title_of(found.finding)}, saved as {found.path}"))
            elif found.why_unsaved:
                errors.print(text(f"found {title_of(found.finding)}, but {found.why_unsaved}"))
        elif not isinstance(event, (RunEnded, Judging, *_STAGES)):
            return
        elif errors.is_terminal:
            spinner.update(text=text(_status(campaign, event)))
        elif isinstance(event, _STAGES) or time.monotonic() - last_line > LINE_EVERY_S:
            last_line = time.monotonic()
            errors.print(text(_status(campaign, event)))

    live = Live(spinner, console=errors, transient=True, redirect_stdout=False)
    with live if errors.is_terminal else contextlib.nullcontext():
        yield show


def _status(campaign: Campaign, event: SearchEvent) -> str:
    if isinstance(event, Shrinking):
        done = sum(discovery.shrunk for discovery in campaign.new)
        return f"shrinking finding {done + 1} of {len(campaign.new)}"
    if isinstance(event, Blaming):
        return f"looking for the cause of {title_of(event.discovery.finding)}"
    if isinstance(event, Surveying):
        return "checking whether the change fixes a known fault"
    judging = ", judging another" if isinstance(event, Judging) else ""
    return (
        f"{campaign.seconds:.0f} s: {count(campaign.runs, 'run')}, "
        f"{count(campaign.steps, 'step')}, "
        f"{len(campaign.reached)}/{len(campaign.situations)} situations, "
        f"{count(len(campaign.new), 'finding')}{judging}"
    )
