"""SGLang's geometry: that of the shared settings, and its own scheduling and eviction policies."""

import functools

from msgspec.structs import replace

from slotsim.backend.sglang import features
from slotsim.backend.shared import draws, geometry
from slotsim.scenarios.generate.draft import Draft

_RETIMING = {
    "prefill_max_requests": (1, 2),
    "schedule_policy": ("fcfs", "lpm", "lof"),
    "radix_eviction_policy": ("lru", "lfu"),
    "schedule_conservativeness": (0.0, 1.0),
}


def _draw_policies(draft: Draft) -> None:
    if not draft.values.get("enable_priority_scheduling"):
        draft.sometimes("schedule_policy", 20, ("lpm",))
    draft.sometimes("schedule_conservativeness", 35, (0.0,))
    draft.sometimes("radix_eviction_policy", 8, ("lfu",))
    draft.sometimes("prefill_max_requests", 5, (1, 2))
    features.draw(draft)


def _draw(draft: Draft) -> None:
    draws.draw(draft, policies=_draw_policies)
    features.draw_last(draft)


GEOMETRY = replace(
    geometry.GEOMETRY,
    draw=_draw,
    complete=features.complete,
    themes={**geometry.GEOMETRY.themes, **features.themes()},
    retimed=functools.partial(geometry.retimed, policies=_RETIMING),
)
