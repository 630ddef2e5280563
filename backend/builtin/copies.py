"""Copies between the device and the host: what they wait for, and what they keep locked.

Writes, loads and forwards each have a stream, and nothing orders two streams but a wait. So a
copy locks a node in both trees, until the scheduler has seen that it is done.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from slotsim.backend.builtin.journal import Journal, Steps
from slotsim.backend.builtin.memory import Cargo, Effect, Memory
from slotsim.backend.builtin.tree import Node, PrefixLock, Tree
from slotsim.backend.operations import Access, Lanes, Operation, Stream
from slotsim.backend.protocol import Await


class DeviceStream(Stream):
    """A stream of the simulator. On a GPU, the real stream of its name makes the same waits."""

    def __init__(self, lanes: Lanes, name: str, memory: Memory) -> None:
        super().__init__(lanes, name)
        self.memory = memory

    def wait_stream(self, stream: Stream) -> None:
        super().wait_stream(stream)
        self.memory.wait_stream(self.name, stream.name)


class End:
    """One end of a copy: some slots, and a lock on the node that they lead to."""

    def __init__(self, tree: Tree, node: Node, cargo: Cargo) -> None:
        self.tree = tree
        self.lock: PrefixLock = tree.lock(node)
        self.cargo = cargo


@dataclass(eq=False, slots=True)
class Copy:
    operation: Operation
    device: End
    host: End


class Copies:
    def __init__(self, forward: DeviceStream, journal: Journal) -> None:
        self.journal = journal
        self.memory = memory = forward.memory
        self.forward_stream = forward
        self.write_stream = DeviceStream(forward.lanes, "write", memory)
        self.load_stream = DeviceStream(forward.lanes, "load", memory)
        self.in_flight: list[Copy] = []
        """Those that the scheduler has not yet seen to be done."""

    def write(self, device: End, host: End) -> None:
        # The tree's state may be a copy, which is made on the forwards' stream.
        self.write_stream.wait_stream(self.forward_stream)
        self.launch("write", self.memory.copy_out(device.cargo, host.cargo), device, host)

    def load(self, device: End, host: End) -> None:
        self.wait_for_last_owners()
        self.launch("load", self.memory.copy_in(host.cargo, device.cargo), device, host)
        # The tree has these slots already, so the next forward may read them.
        self.forward_stream.wait_stream(self.load_stream)

    def wait_for_last_owners(self) -> None:
        """A slot may be freed while a forward still uses it, and only forwards are behind that."""
        self.load_stream.wait_stream(self.forward_stream)

    def launch(
        self, lane: Literal["write", "load"], effect: Effect, device: End, host: End
    ) -> None:
        on_device, on_host = self.accesses(device.cargo, ""), self.accesses(host.cargo, "host-")
        if lane == "write":
            operation = self.write_stream.launch(lane, effect, reads=on_device, writes=on_host)
        else:
            operation = self.load_stream.launch(lane, effect, reads=on_host, writes=on_device)
        self.in_flight.append(Copy(operation, device, host))

    def transfer(self) -> Steps[None]:
        """Unlock both ends of each copy that is done."""
        done = [copy for copy in self.in_flight if copy.operation.query()]
        for copy in done:
            self.in_flight.remove(copy)
            for end in (copy.device, copy.host):
                end.tree.unlock(end.lock)
        if done:
            yield self.journal.step("transfer", (), "acks")

    def finish(self) -> Steps[None]:
        """Wait for them all, so that none has anything locked."""
        for copy in self.in_flight:
            yield Await(copy.operation)
        yield from self.transfer()

    def accesses(self, cargo: Cargo, tier: str) -> Iterator[Access]:
        for pool, slots in (("kv", cargo.pages), ("mamba", cargo.states)):
            if len(slots):
                yield Access(tier + pool, self.memory.read(slots))
