"""One server's end of the wire: who holds what in its queues, and the passes over them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
from msgspec.structs import replace

from slotsim.backend.operations import Access, Stream
from slotsim.backend.sglang import gaps
from slotsim.backend.sglang.census.holders import Holder, holder_of, record_of
from slotsim.backend.sglang.census.reader import reporting
from slotsim.backend.sglang.features.disaggregation import MODE, backups, settings
from slotsim.backend.sglang.features.disaggregation.addresses import Addresses
from slotsim.backend.sglang.features.disaggregation.arrivals import Arrivals
from slotsim.backend.sglang.features.disaggregation.offload import Offload
from slotsim.backend.sglang.features.disaggregation.passes import Passes
from slotsim.backend.sglang.features.disaggregation.pools import MetaPool
from slotsim.backend.sglang.features.disaggregation.queues import Queues, manager_of, request_of
from slotsim.backend.sglang.features.disaggregation.restores import with_restores
from slotsim.backend.sglang.features.disaggregation.wire import HOSTS, Wire
from slotsim.backend.sglang.features.host.pools import offloader_of
from slotsim.backend.sglang.features.store.calls import Calls
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.invariants.holds import Census, Hold, Ids
from slotsim.invariants.situations import OF_WIRE
from slotsim.invariants.violation import joined
from slotsim.scenarios.events import Message, Side
from slotsim.scenarios.settings import Config, Sim


class Disaggregation(Passes):
    pools = (MetaPool,)
    situations = frozenset(OF_WIRE)

    @staticmethod
    def prepare(sim: Sim) -> None:
        if sim.disaggregated:
            settings.set_variables(sim)

    @staticmethod
    def keywords(sim: Sim, config: Config, device: str) -> dict[str, Any]:
        return {"host": HOSTS[cast("Side", config[MODE])]} if MODE in config else {}

    def __init__(self, stepper: Stepper, sim: Sim) -> None:
        super().__init__(stepper, sim)
        if not sim.disaggregated:
            return
        self.side = cast("Side", stepper.device.lanes.actor.server)
        self.wire, self.queues = Wire.newest, Queues(stepper.scheduler, self.side)
        self.addresses = Addresses(manager_of(stepper.scheduler, self.side).kv_args)
        self.arrivals = Arrivals(stepper, self._held_by, settings.hold_ms(sim))
        if (manager := offloader_of(stepper.scheduler)) is not None:
            self.offload = Offload(stepper, manager)
        self.delivered: list[Message] = []
        """What has come late or from the other server, and waits for the top of a turn."""
        self.wire.ends[self.side] = self
        Calls.newest.reached = stepper.reached

    def deliver(self, message: Message, after_ms: float) -> None:
        stream = Stream(self.wire.lanes, "the router")
        stream.launch("wire", lambda: self.delivered.append(message), latency_ms=after_ms)

    def accesses(self, ids: Mapping[str, Ids], *, may_change: bool = False) -> list[Access]:
        """A forward goes to tokens, and a write to pages."""
        found = []
        for pool, pages in ids.items():
            unit = self.stepper.reader.pools[pool].unit
            tokens: Any = (np.asarray(pages)[:, None] * unit + np.arange(unit)).ravel()
            found.append(Access(pool, tokens, self.side, may_change=may_change))
        return found

    def probe_interval_ms(self) -> float:
        """A prefill server that does not probe shuns a failed peer until that registers again."""
        manager = manager_of(self.stepper.scheduler, "prefill")
        return 1000 * float(getattr(manager, "failed_session_probe_interval", math.inf))

    def holds_room(self, room: int) -> bool:
        return any(
            request.bootstrap_room == room and record_of(request).req_pool_idx is not None
            for request in self.stepper.requests.values()
        )

    def queued(self) -> Iterable[Any]:
        if self.side is None:
            return ()
        offloading = self.offload.requests() if self.offload else ()
        return [*(request_of(record) for _, record in self.queues), *offloading]

    def holders(self, others: list[Holder]) -> list[Holder]:
        if self.side is None:
            return others
        records = self._records()
        if self.side == "decode":
            others = with_restores(others, records)
        holds = [
            Hold("request", name, ids) for name in records if (ids := _entry_of(records[name]))
        ]
        holds += self._unfinished()
        by_pool = {"meta": holds, **backups.holds(self.stepper)}
        if self.offload is not None:
            by_pool["host-kv"] = self.offload.holds()
        return [*others, Holder("request", "", None, 0, 0, None, None, holds=by_pool)]

    def amend(self, census: Census) -> Census:
        if self.side is None:
            return census
        if error := self.wire.own_error or Calls.newest.own_error:
            raise gaps.unknown_layout(error) from error
        found = self.arrivals.strays() + (self.offload.overwritten() if self.offload else [])
        return reporting(census, found)

    def _records(self) -> Mapping[str, Any]:
        """Those that may have a metadata entry, by name.

        Prefill clears a request's index as it frees it. Decode only drops its record.
        """
        if self.side == "prefill":
            return self.stepper.requests
        places, names = (
            ("preallocation", "transfer", "deferred"),
            self.stepper.frontend.request_names,
        )
        records = [*self.moving, *(each for at in places for each in self.queues.records(at))]
        return {names[record.req.rid]: record for record in records}

    def _unfinished(self) -> list[Hold]:
        """A request must end on both servers and leave their queues, though it may hold no slot."""
        names = self.stepper.frontend.request_names
        places = dict.fromkeys(self.stepper.frontend.live, "")
        for place, record in self.queues:
            places[names[request_of(record).rid]] = f", in the {place} queue,"
        return [Hold("transfer", f"of request {name}{at}", ()) for name, at in places.items()]

    def _held_by(self, name: str) -> dict[str, Ids]:
        held: dict[str, Ids] = {"meta": _entry_of(self._records().get(name))}
        request = self.stepper.requests.get(name)
        if request is None or record_of(request).req_pool_idx is None:
            return held
        whole_row = replace(
            holder_of("request", name, request, may_hold_lock=False), borrowed_tokens=0
        )
        for pool in self.stepper.reader.pools.values():
            if pool.name in ("kv", "swa", "mamba"):  # Slot 0 is where writes go that nobody reads.
                held[pool.name] = joined([[0], *(hold.ids for hold in pool.held([whole_row]))])
        return held


def _entry_of(record: Any) -> list[int]:
    index = -1 if record is None else record.metadata_buffer_index
    return [index] if index >= 0 else []


FEATURE = Disaggregation
