"""The router in front of the two servers. A client's answer is the decode server's.

The router passes nothing from one server to the other, so each learns of the other's trouble only
from SGLang's own messages and timeouts.
"""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from slotsim.backend.operations import Flag, Lanes
from slotsim.backend.sglang.features.disaggregation.causes import Causes
from slotsim.backend.sglang.features.disaggregation.wire import Wire
from slotsim.backend.sglang.frontend import Frontend
from slotsim.backend.sglang.model.storage import Array
from slotsim.invariants.step import Excuse, Output
from slotsim.invariants.violation import Violation
from slotsim.scenarios import events
from slotsim.scenarios.events import SIDES, Message, Side

_OF_TRANSFER = re.compile(r"(Decode|Prefill) (transfer|handshake|bootstrap) failed")
_TIMED_OUT = re.compile(r"timed out", re.IGNORECASE)
_PARTICULARS = re.compile(r" for request rank=.*?bootstrap_room=\d+|\(bootstrap_room=\d+\)")


class Router:
    def __init__(self, lanes: Lanes) -> None:
        self.causes = Causes(lanes)
        self.frontends: dict[Side, Frontend] = {}
        self.computed_prompts: dict[str, Array] = {}
        self._lanes = lanes
        self._rooms: dict[str, int] = {}
        self._sent_ms: dict[str, float] = {}
        self._only_on: dict[str, Side] = {}
        self._aborted: set[str] = set()
        self._refusals: dict[str, Output] = {}
        """What prefill has answered with an error of its own."""
        self._rebootstraps: dict[str, tuple[str, Flag]] = {}
        """By prefill's name for each: the request that it is for, and its end."""
        self._statuses: dict[str, int] = {}

    def see(self, message: Message) -> None:
        if isinstance(message, events.Submit):
            self._rooms[message.id] = len(self._rooms) + 1
            self._sent_ms[message.id] = self._lanes.env.now
            if message.side and message.lag_ms is None:
                self._only_on[message.id] = message.side
                self.causes.orphans.add(message.id)
        elif isinstance(message, events.Abort):
            self._aborted.add(message.id)
        elif isinstance(message, events.AbortAll):
            self._aborted.update(self._rooms)

    def see_turn(self) -> None:
        is_paused = any(each.paused for each in self.frontends.values())
        holds_slots = bool(Wire.newest.ends["decode"].queues.records("deferred"))
        self.causes.see_turn(is_held=is_paused or holds_slots or self.has_orphans())

    def live(self, *sides: Side) -> list[str]:
        """The requests that these servers have yet to end."""
        return [self.original(name) for side in sides for name in self.frontends[side].live]

    def has_orphans(self) -> bool:
        return not self.causes.orphans.isdisjoint(self.live(*SIDES))

    def server_of(self, name: str) -> Side:
        """Where a request that does not move is waiting."""
        decode = Wire.newest.ends["decode"]
        has_no_room = name in decode.stepper.names(decode.queues.requests("preallocation"))
        return "prefill" if name in self.live("prefill") and not has_no_room else "decode"

    def room_of(self, name: str) -> int:
        return self._rooms[self.original(name)]

    def name_of(self, room: int) -> str:
        return list(self._rooms)[room - 1]

    def rebootstrap(self, body: Mapping[str, Any]) -> int:
        """Decode's own call of prefill's `/generate`. It blocks, and gives the HTTP status."""
        original = self.name_of(body["bootstrap_room"])
        earlier = [end for of, end in self._rebootstraps.values() if of == original]
        if not all(end.done for end in earlier):
            self.causes.failed.add(original)
            return 400  # It has the id of the last one, which the tokenizer manager still knows.
        name, end = f"{original}({len(earlier) + 2})", Flag(self._lanes)
        self._rebootstraps[name] = original, end
        prompt = " ".join(map(str, body["input_ids"]))
        again = events.Submit(name, prompt, 1, priority=body.get("priority"))
        Wire.newest.ends["prefill"].deliver(replace(again, cache_salt=body.get("cache_salt")), 0)
        Wire.newest.reach("rebootstrap")
        end.wait()
        return self._statuses[name]

    def pass_on(self, side: Side, output: Output) -> Output | None:
        """What the client gets of one server's output."""
        name, end = self.original(output.request), output.end
        if end in ("abort", "rejected"):
            self.causes.orphans.add(name)
        if end == "rejected":
            output = self._explained(side, name, output)
        if side == self._only_on.get(name, "decode"):
            return output
        if end is not None:
            Wire.newest.stir()
        if end is not None and output.request in self._rebootstraps:
            self._statuses[output.request] = 500 if end == "rejected" else 200
            self._rebootstraps[output.request][1].set()
        return None

    def _explained(self, side: Side, name: str, error: Output) -> Output:
        if not _OF_TRANSFER.search(error.reason):
            if side == "prefill":
                self._refusals[name] = replace(error, request=name)
            return error
        if _TIMED_OUT.search(error.reason):
            Wire.newest.reach(f"timeout-{'bootstrap' if side == 'prefill' else 'transfer'}")
            if not (self.causes.explain_timeout() or name in self.causes.failed):
                message = f"request {name} never finishes: it waits until its time is up"
                stall = Violation("stall", None, (), message, error.reason, (name,))
                Wire.newest.ends[self.server_of(name)].stepper.reader.reported.append(stall)
                Wire.newest.stir()
                return replace(error, end=None)
            self.causes.failed.add(name)
        if name in self._aborted:
            return Output(error.request, end="abort")
        if side == "decode" and name in self._refusals:
            return self._refusals[name]
        has_cause = self.causes.explain_failure(name, self._sent_ms[name])
        # Prefill aborts a request that has run for too long, and decode hears only of the abort.
        timeouts = [each for each in error.excuses or () if each.cause == "timeout"]
        excuses = (Excuse("transfer", int(has_cause)), *timeouts)
        return replace(error, reason=_PARTICULARS.sub("", error.reason), excuses=excuses)

    def original(self, name: str) -> str:
        return self._rebootstraps[name][0] if name in self._rebootstraps else name
