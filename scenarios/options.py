"""What a client may send beyond the plainest `submit` and `open`. An engine offers each by name.

>>> options_of(Submit("a", "42*8", 0, cache_salt="tenant"))
['generate=0', 'cache_salt']
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from slotsim.scenarios.events import Abort, Event, Flush, Open, Pause, Submit


class Option(NamedTuple):
    event: type[Event]
    key: str
    plain: Any
    """The value that does without the option."""


OPTIONS: Mapping[str, Option] = {
    "generate=0": Option(Submit, "generate", 1),
    "n": Option(Submit, "n", 1),
    "ignore_eos": Option(Submit, "ignore_eos", False),
    "cache_salt": Option(Submit, "cache_salt", None),
    "logprob_start": Option(Submit, "logprob_start", None),
    "skip_insert": Option(Submit, "skip_insert", False),
    "streaming=false": Option(Open, "streaming", True),
    "timeout_ms": Option(Open, "timeout_ms", None),
}

OF_OPERATORS: Mapping[str, Option] = {
    "in_forward": Option(Abort, "in_forward", False),
    "preempt": Option(Flush, "preempt", False),
    "keep_host": Option(Flush, "keep_host", False),
    "running": Option(Pause, "running", "keep"),
    "sleep": Option(Pause, "sleep", False),
    "pause keep_host": Option(Pause, "keep_host", False),
}
"""Other ways to abort, flush and pause, which few engines have."""
ALL_OPTIONS = {**OPTIONS, **OF_OPERATORS}

TIMEOUTS = ("waiting_timeout_ms", "running_timeout_ms")
"""The keys of `[sim]` that bound how long a client is kept."""


def options_of(event: Event) -> list[str]:
    return [
        name
        for name, (kind, key, plain) in ALL_OPTIONS.items()
        if isinstance(event, kind)
        and (getattr(event, key) == 0 if key == "generate" else getattr(event, key) != plain)
    ]
