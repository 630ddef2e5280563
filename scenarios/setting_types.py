"""Types for an engine's numeric settings, with slotsim's limits."""

from typing import Annotated

from msgspec import Meta

from slotsim.scenarios.limits import MAX_SLOTS

Count = Annotated[int, Meta(ge=0, le=MAX_SLOTS)]
CountOrNoLimit = Annotated[int, Meta(ge=-1, le=MAX_SLOTS)]
Size = Annotated[int, Meta(ge=1, le=MAX_SLOTS)]
Factor = Annotated[float, Meta(ge=0, le=MAX_SLOTS)]
