"""The tokenizer manager of one of two servers, whose outputs go to the router."""

from typing import Any

from msgspec.structs import replace

from slotsim.backend.sglang.excuses import Excuses
from slotsim.backend.sglang.features.disaggregation import RADIX
from slotsim.backend.sglang.features.disaggregation.router import Router
from slotsim.backend.sglang.features.disaggregation.wire import BOOTSTRAP_PORT, HOSTS
from slotsim.backend.sglang.frontend import ClientMessage, Frontend
from slotsim.backend.sglang.launch import Server
from slotsim.backend.sglang.sent import Sent
from slotsim.invariants.step import Output
from slotsim.scenarios.events import Side


class SideFrontend(Frontend):
    def __init__(self, router: Router, side: Side, server: Server, excuses: Excuses) -> None:
        super().__init__(server, excuses)
        self._router, self._side = router, side
        self.receives_kv, self.computed_prompts = side == "decode", router.computed_prompts
        router.frontends[side] = self

    def live_of(self, event_id: str) -> list[Sent]:
        """A rebootstrap has its request's id, so an abort reaches that too."""
        live = (self.sent[rid] for rid in self.live.values())
        return [each for each in live if self._router.original(each.event.id) == event_id]

    def send(self, message: ClientMessage) -> str | None:
        """Most requests leave prefill early, so only an abort meant for it alone can miss there."""
        why_not = super().send(message)
        is_for_it = self._side == (getattr(message, "side", None) or "decode")
        return why_not if is_for_it else None

    def take_outputs(self) -> tuple[Output, ...]:
        passed = (self._router.pass_on(self._side, each) for each in super().take_outputs())
        return tuple(map(self._less_own_hit, filter(None, passed)))

    def _less_own_hit(self, output: Output) -> Output:
        """Decode counts its own hit too, which may go past the start of prefill's logprobs."""
        if not (output.cached_tokens and self._server.config.get(RADIX)):
            return output
        submit = next(
            each.submit for each in self.sent.values() if each.submit.id == output.request
        )
        if submit.logprob_start is None:
            return output
        return replace(output, cached_tokens=min(output.cached_tokens, submit.logprob_start))

    def _tokenized(self, request: Sent, rid: str) -> Any:
        message = super()._tokenized(request, rid)
        message.bootstrap_host, message.bootstrap_port = HOSTS["prefill"], BOOTSTRAP_PORT
        message.bootstrap_room = self._router.room_of(request.submit.id)
        return message
