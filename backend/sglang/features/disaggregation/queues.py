"""The queues in which a request waits for the other server, in one shape for every release."""

from collections.abc import Iterator
from typing import Any

from slotsim.scenarios.events import Side

_PREALLOC, _TRANSFER = "disagg_decode_prealloc_queue", "disagg_decode_transfer_queue"
_BOOTSTRAP = "disagg_prefill_bootstrap_queue"
_PATHS: dict[Side, dict[str, tuple[str, ...]]] = {
    "prefill": {
        "bootstrap": (_BOOTSTRAP, "queue"),
        "room": (_BOOTSTRAP, "room_waiters"),
        "in-flight": ("disagg_prefill_inflight_queue",),
        "sending": ("disagg_prefill_transfer_queue",),
    },
    "decode": {
        "preallocation": (_PREALLOC, "queue"),
        "retracted": (_PREALLOC, "retracted_queue"),
        "rebootstrap": (_PREALLOC, "held_rebootstrap_reqs"),
        "transfer": (_TRANSFER, "queue"),
        "deferred": (_TRANSFER, "_deferred_releases"),
        "offload": ("decode_offload_manager", "offloading_reqs"),
    },
}


def manager_of(scheduler: Any, side: Side) -> Any:
    """SGLang's `KVManager`."""
    return getattr(scheduler, _BOOTSTRAP if side == "prefill" else _PREALLOC).kv_manager


class Queues:
    def __init__(self, scheduler: Any, side: Side) -> None:
        self._owners: dict[str, tuple[Any, str]] = {}
        """Those that this release has. Older ones replace a list, so it is looked up each time."""
        for place, (*path, attribute) in _PATHS[side].items():
            owner = getattr(scheduler, path[0], None) if path else scheduler
            if hasattr(owner, attribute):
                self._owners[place] = owner, attribute

    def records(self, place: str) -> list[Any]:
        """Each is a `Req`, or decode's record around one."""
        queue = getattr(*self._owners[place]) if place in self._owners else None
        if not queue:
            return []
        items = queue.items() if hasattr(queue, "items") else queue
        return [item[0] if isinstance(item, tuple) else item for item in items]

    def requests(self, place: str) -> list[Any]:
        return list(map(request_of, self.records(place)))

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return ((place, record) for place in self._owners for record in self.records(place))


def request_of(record: Any) -> Any:
    return record.req if hasattr(record, "kv_receiver") else record
