"""Stands in for the tokenizer manager: what it would pass on, hold back or refuse, and the replies.

The scheduler never sees a scenario's own names. It aborts by prefix and treats some ids as health
checks, so each request gets an id of one fixed width.
"""

import re
from typing import Any, Literal

from slotsim.backend.sglang import source
from slotsim.backend.sglang.clock import CLOCK
from slotsim.backend.sglang.excuses import Excuses, timeout_in
from slotsim.backend.sglang.launch import Server
from slotsim.backend.sglang.model.storage import Array
from slotsim.backend.sglang.sent import Conversation, Sent
from slotsim.invariants.step import Output
from slotsim.scenarios import events
from slotsim.scenarios.prompts import prompt_length

ClientMessage = (
    events.Submit
    | events.Abort
    | events.AbortAll
    | events.Open
    | events.Close
    | events.Flush
    | events.Pause
    | events.Resume
)
End = Literal["length", "stop", "abort", "rejected"]

_OUR_ID = re.compile(r"\b[rs][0-9]{9}\b")


class Frontend:
    receives_kv = False
    """Another server computes its prompts."""

    def __init__(self, server: Server, excuses: Excuses) -> None:
        self._server, self._excuses = server, excuses
        self._io = source.module("managers.io_struct")
        self.sent: dict[str, Sent] = {}
        self.request_names: dict[str, str] = {}
        self.session_names: dict[str, str] = {}
        """All three are by SGLang's id."""
        self.live: dict[str, str] = {}
        """SGLang's id for each request that it has been sent and has not ended."""
        self.conversations: dict[str, Conversation] = {}
        self.computed_prompts: dict[str, Array] = {}
        """The terms of each, by name, for a check that keeps them. Two servers share them."""
        self.paused = False
        self.reached: set[str] = set()
        """Situations for the next step."""
        self.session_ids: dict[str, str] = {}
        self._held: dict[str, Sent] = {}
        self._outputs: list[Output] = []
        # Newer front ends check what the pool can take. Older ones know only the model's limit,
        # and leave the rest to the scheduler.
        self._longest_request = self._longest_prompt = server.scheduler.model_config.context_len
        limits = server.scheduler.get_init_info()
        if "max_req_len" in limits:
            self._longest_request = limits["max_req_len"]
            self._longest_prompt = limits["max_req_input_len"]

    def send(self, message: ClientMessage) -> str | None:
        """Pass a client's message on, or say why it has no effect."""
        io, post = self._io, self._server.to_scheduler.send_pyobj
        match message:
            case events.Submit():
                self._submit(message)
            case events.Abort():
                return self._abort(message.id)
            case events.AbortAll():
                # Those that a pause holds back are spared, and so are samples still to be sent.
                for rid in self.live.values():
                    self.sent[rid].may_abort = True
                post(io.AbortReq(rid="", abort_all=True))
            case events.Open():
                self._open(message)
            case events.Close():
                self.conversations[message.session].is_closed = True
                post(io.CloseSessionReqInput(session_id=self._session_id(message.session)))
            case events.Flush():
                post(io.FlushCacheReqInput())
            case events.Pause():
                self.paused = True
                post(io.PauseGenerationReqInput(mode=message.mode))
            case events.Resume():
                self.paused = False
                post(io.ContinueGenerationReqInput(torch_empty_cache=False))
                held, self._held = self._held, {}
                for request in held.values():
                    self._validate(request)
        return None

    def live_of(self, event_id: str) -> list[Sent]:
        """The request that an event names, or its warm-up or its samples."""
        return [each for rid in self.live.values() if (each := self.sent[rid]).event.id == event_id]

    def _open(self, event: events.Open) -> None:
        conversation = Conversation(event.streaming, event.timeout_ms, CLOCK.elapsed_ms)
        self.conversations[event.session] = conversation
        message = self._io.OpenSessionReqInput(
            capacity_of_str_len=0,
            session_id=self._session_id(event.session),
            streaming=event.streaming,
            timeout=event.timeout_ms and event.timeout_ms / 1000,
        )
        self._server.to_scheduler.send_pyobj(message)

    def _submit(self, event: events.Submit) -> None:
        """For several samples, the prompt goes alone first, and they follow once it is cached."""
        conversation = self.conversations.get(event.session or "")
        parent_rid = conversation.last_rid if conversation and not conversation.streaming else None
        request = Sent(event.warm_up if event.n > 1 else event, event, conversation, parent_rid)
        if self.paused:
            self._held[event.id] = request
        else:
            self._validate(request)

    def _validate(self, request: Sent) -> None:
        length, generate = prompt_length(request.event.prompt), request.event.generate
        room = min(self._longest_prompt, self._longest_request - generate)
        if length <= room:
            self._post(request)
            return
        reason = (
            f"the prompt has {length:,} tokens, but with {generate:,} to generate "
            f"the server takes at most {max(room, 0):,}"
        )
        self._answer(request.event, end="rejected", reason=reason, excuses=self._excuses.too_long)

    def _post(self, request: Sent) -> None:
        submit, request.sent_ms = request.submit, CLOCK.elapsed_ms
        rid = self.live[submit.id] = f"r{len(self.sent):09}"
        self.sent[rid], self.request_names[rid] = request, submit.id
        self._server.to_scheduler.send_pyobj(self._tokenized(request, rid))

    def _tokenized(self, request: Sent, rid: str) -> Any:
        session = request.submit.session
        return request.message(rid, session and self._session_id(session))

    def _answer(self, event: events.Submit, **fields: Any) -> None:
        """End every sample of an event that the scheduler has not got."""
        self._outputs += [Output(sample.id, **fields) for sample in event.samples]

    def _abort(self, event_id: str) -> str | None:
        if held := self._held.pop(event_id, None):
            self._answer(held.event, end="abort")
            return None
        if not (requests := self.live_of(event_id)):
            return "the request is not in the engine"
        if all(request.abort_sent for request in requests):
            return "the request is already being aborted"
        for request in requests:
            request.may_abort = request.abort_sent = True
            rid = self.live[request.submit.id]
            self._server.to_scheduler.send_pyobj(self._io.AbortReq(rid=rid))
        return None

    def _session_id(self, name: str) -> str:
        session_id = self.session_ids.setdefault(name, f"s{len(self.session_ids):09}")
        self.session_names[session_id] = name
        return session_id

    def has_outputs(self) -> bool:
        return bool(self._outputs or self._server.from_scheduler.queue)

    def take_outputs(self) -> tuple[Output, ...]:
        replies = self._server.from_scheduler.queue
        while replies:
            reply = replies.popleft()
            if isinstance(reply, self._io.AbortReq):
                self._receive(reply.rid, (), reply.finished_reason or {"type": "abort"})
            elif hasattr(reply, "finished_reasons"):
                for index, rid in enumerate(reply.rids):
                    self._receive(rid, _tokens_at(reply, index), reply.finished_reasons[index])
        outputs, self._outputs = tuple(self._outputs), []
        return outputs

    def _receive(self, rid: str, tokens: tuple[int, ...], finish: dict[str, Any] | None) -> None:
        request = self.sent[rid]
        name = request.submit.id
        if name not in self.live or not (tokens or finish):
            return  # The real front end has forgotten it too, or has nothing to pass on.
        end: End | None = None if finish is None else finish["type"]
        reason, excuses = "", None
        if finish is not None:
            del self.live[name]
            if end == "abort" and (finish.get("status_code") or not request.may_abort):
                # SGLang runs some of these on a dummy prompt. The client gets only the error.
                end, tokens, reason = "rejected", (), self._in_users_terms(finish.get("message"))
                excuses = self._excuses.of(finish.get("message") or "", request)
                if where := timeout_in(reason):
                    self.reached.add(f"timeout-{where}")
            elif end != "abort" and (conversation := request.conversation):
                conversation.last_rid = rid
                conversation.active_ms = max(conversation.active_ms, request.sent_ms)
        is_served = bool(tokens) or end == "length"
        context = request.context if is_served else None
        cached = request.record.cached_tokens if is_served and request.record else None
        request.context = request.record = None
        if not request.is_warm_up:
            self._outputs.append(Output(name, tokens, end, context, reason, excuses, cached))
        elif end and request.abort_sent:
            self._answer(request.event, end="abort")
        elif end:  # However it has ended, and even during a pause.
            for sample in request.event.samples:
                self._post(Sent(sample, request.event))

    def _in_users_terms(self, message: str | None) -> str:
        names = self.session_names | self.request_names
        return _OUR_ID.sub(lambda found: names.get(found[0], found[0]), message or "")


def _tokens_at(reply: Any, index: int) -> tuple[int, ...]:
    if hasattr(reply, "output_ids"):
        return tuple(reply.output_ids[index])
    start, end = reply.output_ids_offsets[index : index + 2]
    return tuple(map(int, reply.output_ids_flat[start:end]))
