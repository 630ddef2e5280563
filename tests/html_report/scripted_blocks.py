"""A backend that walks a refcounted pool and a host pool through every way of being held."""

from toy_backend import Toy

from slotsim.backend.protocol import Turn
from slotsim.invariants.holds import Census, Entry, Hold, Pool, Prefix
from slotsim.invariants.step import Step

A, B = Hold("request", "a", [1, 2], "shared"), Hold("request", "b", [1], "shared")
PIN, LOAD = Hold("deferred", "", [2], "pin"), Hold("transfer", "load", [3], "write")
STORE = Hold("transfer", "store", [1], "read", protected=False)
FETCH = Hold("transfer", "load", [0], "read")


def census(free, *holds, host_holds=()):
    blocks = Pool("blocks", 4, free, [Entry("h", [1])], holds, rule="refcounted")
    host = Pool("host", 2, [1], [Entry("h", [0])], host_holds, tier="host", first_id=0)
    return Census([blocks, host], [Prefix("h", -1, (7,))])


class Blocks(Toy):
    script = (
        census([3, 4], A),
        census([3, 4], A, B),
        census([4], B, PIN, LOAD, host_holds=[FETCH]),
        census([1, 2, 3, 4], STORE),
    )

    def loop(self):
        yield Turn()
        for each in self.script:
            self.now = each
            yield Step("decode")
        self.now = census([1, 2, 3, 4])
        yield from super().loop()

    def census(self):
        return self.now


class FreesAShared(Blocks):
    script = (census([1, 2, 3, 4]), *Blocks.script[:2], census([1, 3, 4], B, PIN))
