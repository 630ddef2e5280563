"""A decode server's offload: each finished page goes to a host pool, and then to the store."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from slotsim.backend.sglang.features.host.pools import HostPool
from slotsim.backend.sglang.features.store.holds import Backups
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.invariants.holds import Hold
from slotsim.invariants.violation import Violation, slots
from slotsim.tokens import running_hashes


class Offload:
    def __init__(self, stepper: Stepper, manager: Any) -> None:
        self._stepper, self._manager = stepper, manager
        self._pool = cast("HostPool", stepper.reader.pools["host-kv"])
        self._backups = Backups(manager.cache_controller, {"kv": self._pool})

    def requests(self) -> list[Any]:
        """One that has finished keeps its slots until they are copied."""
        return [entry[0] for entry in self._manager.ongoing_offload.values()]

    def state(self) -> object:
        return list(self._manager.ongoing_offload), list(self._manager.ongoing_backup)

    def holds(self) -> list[Hold]:
        """On the host. Each entry of SGLang's books has its slots in second place."""
        entries = [*self._manager.ongoing_offload.values(), *self._manager.ongoing_backup.values()]
        owned = [Hold("transfer", "offload", self._pool.pages(entry[1])) for entry in entries]
        return owned + [hold for _, hold in self._backups.holds()]

    def overwritten(self) -> list[Violation]:
        return list(self._backups.overwritten())

    def check(self, request: Any, slot_ids: Any, tokens: Sequence[int]) -> None:
        """What goes to the store must be the KV of these tokens, at some place in the request."""
        whole = (*request.origin_input_ids, *request.output_ids)
        right, stored = running_hashes(whole), self._pool.hashes(slot_ids.numpy())
        for start in np.flatnonzero(right == stored[0]):
            end = start + len(tokens)
            if whole[start:end] == tuple(tokens) and np.array_equal(right[start:end], stored):
                return
        (name,), ids = self._stepper.names([request]), tuple(self._pool.pages(slot_ids).tolist())
        subject = slots("host-kv", ids, "goes", "go")
        message = f"{subject} to the store with KV that is not that of request {name}'s tokens"
        self._stepper.reader.reported.append(
            Violation("content", "host-kv", ids, message, "", (name,))
        )
