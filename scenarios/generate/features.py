"""A scenario's features, in the words by which a draw can be asked to favour them.

A feature is a setting, a kind of event or a client's option. So whatever the generator learns to
draw is one, and needs no entry in any list.

>>> from slotsim.scenarios.events import Flush
>>> sorted(features_of(Scenario(events=(Flush(),), config={"max_queued_requests": 2})))
['flush', 'max_queued_requests', 'model=mamba']
"""

import msgspec

from slotsim.scenarios.events import Message
from slotsim.scenarios.options import options_of
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.sides import split_key


def feature_of(key: str, value: object) -> str:
    """A count is a feature by being set at all, since few scenarios would share its value."""
    return f"{key}={value}" if isinstance(value, bool | float | str) else key


def features_of(scenario: Scenario) -> set[str]:
    settings = {"model": scenario.sim.model, **msgspec.to_builtins(scenario.sim)}
    features = {
        feature_of(split_key(key)[1], value) for key, value in (settings | scenario.config).items()
    }
    for event in scenario.events:
        if isinstance(event, Message):
            features.update((event.do, *options_of(event)))
    return features
