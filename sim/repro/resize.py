"""Take a scenario that fails in small pools back to the log's own sizes."""

from collections.abc import Iterator

from msgspec.structs import replace

from slotsim.scenarios.events import Event, Side, Submit
from slotsim.scenarios.generate.geometry import Geometry
from slotsim.scenarios.logs.dialect import IN_PAGES, Sizes
from slotsim.scenarios.prompts import format_runs, parse_runs
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import AUTO, Config
from slotsim.scenarios.sides import config_of
from slotsim.scenarios.writer import with_settings
from slotsim.tokens import TOKEN_LIMIT

_MOST_TOKENS = 400_000
_MOST_COPIES = 256
_TOKENS_APART = 1009
_SMALL_PAGE_TOKENS = 16
_MOST_LENGTHENING = 16


def at_sizes(
    scenario: Scenario, sizes: Config, names: Sizes, geometry: Geometry, side: Side | None = None
) -> Iterator[Scenario]:
    """Scenarios to try under `sizes`, plainest first: as it is, with longer prompts, in a crowd.

    Of two servers, the traffic grows with the one on this `side`.
    """
    small = geometry.complete(scenario.sim, scenario.config)

    def growth(key: str) -> int:
        theirs, ours = config_of(sizes, side).get(key, 0), config_of(small, side).get(key, 1)
        return 1 if AUTO in (theirs, ours) else int(theirs) // max(int(ours), 1)

    large = with_settings(scenario, sizes)
    yield large
    submits = [event for event in scenario.events if isinstance(event, Submit)]
    tokens = sum(submit.token_count for submit in submits)
    for factor in dict.fromkeys(map(growth, names.lengths)):
        if factor > 1 and factor * tokens <= _MOST_TOKENS:
            yield _stretched(large, factor)
    for copies in dict.fromkeys(map(growth, names.crowds)):
        if 1 < copies <= _MOST_COPIES and copies * tokens <= _MOST_TOKENS:
            yield _crowded(large, copies)


def for_pages(scenario: Scenario, page_size: int) -> Iterator[Scenario]:
    """A scenario as it is, and then longer, since traffic for small pages may fill no large one."""
    yield scenario
    factor = page_size // max(int(scenario.config.get("page_size", 1)), _SMALL_PAGE_TOKENS)
    if 1 < factor <= _MOST_LENGTHENING:
        sizes = {
            key: int(scenario.config[key]) * factor for key in IN_PAGES if key in scenario.config
        }
        yield _stretched(replace(scenario, config=scenario.config | sizes), factor)


def _stretched(scenario: Scenario, factor: int) -> Scenario:
    """Every run of tokens is longer, so shared prefixes stay shared."""

    def stretch(event: Event) -> Event:
        if not isinstance(event, Submit):
            return event
        runs = ((token, count * factor) for token, count in parse_runs(event.prompt))
        start = event.logprob_start
        return replace(event, prompt=format_runs(runs), logprob_start=start and start * factor)

    gate = scenario.sim.max_uncached_tokens
    sim = replace(scenario.sim, max_uncached_tokens=gate and gate * factor)
    return replace(scenario, events=tuple(map(stretch, scenario.events)), sim=sim)


def _crowded(scenario: Scenario, copies: int) -> Scenario:
    """Many clients in step, each with the same story under its own names and tokens."""
    events: list[Event] = []
    for event in scenario.events:
        names = [key for key in ("id", "session") if getattr(event, key, None)]
        for copy in range(copies if names else 1):
            changes = {key: f"{getattr(event, key)}-{copy}" for key in names}
            if isinstance(event, Submit):
                changes["prompt"] = format_runs(
                    ((token + copy * _TOKENS_APART) % TOKEN_LIMIT, count)
                    for token, count in parse_runs(event.prompt)
                )
            events.append(replace(event, **changes))
    return replace(scenario, events=tuple(events))
