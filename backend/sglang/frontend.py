"""Stands in for the tokenizer manager: what it would pass on, hold back or refuse, and the replies.

The scheduler never sees a scenario's own names. It aborts by prefix and treats some ids as health
checks, so each request gets an id of one fixed width.
"""

import re
from array import array
from typing import Any, Literal

from slotsim.backend.sglang import source
from slotsim.backend.sglang.excuses import Excuses
from slotsim.backend.sglang.launch import Server
from slotsim.invariants.step import Output
from slotsim.scenarios import events

ClientMessage = (
    events.Submit
    | events.Abort
    | events.Open
    | events.Close
    | events.Flush
    | events.Pause
    | events.Resume
)
End = Literal["length", "stop", "abort", "rejected"]

_OUR_ID = re.compile(r"\b[rs][0-9]{9}\b")


class Frontend:
    def __init__(self, server: Server, excuses: Excuses) -> None:
        self._server, self._excuses = server, excuses
        self._io = source.module("managers.io_struct")
        self.request_names: dict[str, str] = {}
        self.session_names: dict[str, str] = {}
        """Both are by SGLang's id."""
        self.live: dict[str, str] = {}
        """SGLang's id for each request that it has been sent and has not ended."""
        self.contexts: dict[str, tuple[int, ...]] = {}
        self.paused = False
        self._session_ids: dict[str, str] = {}
        self._aborted: set[str] = set()
        self._held: dict[str, events.Submit] = {}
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
            case events.Open():
                session_id = self._session_id(message.session)
                post(
                    io.OpenSessionReqInput(
                        capacity_of_str_len=0, session_id=session_id, streaming=True
                    )
                )
            case events.Close():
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
                for submit in held.values():
                    self._submit(submit)
        return None

    def _submit(self, submit: events.Submit) -> None:
        if self.paused:
            self._held[submit.id] = submit
            return
        tokens = array("q", submit.tokens)
        room = min(self._longest_prompt, self._longest_request - submit.generate)
        if len(tokens) > room:
            reason = (
                f"the prompt has {len(tokens):,} tokens, but with {submit.generate:,} to generate "
                f"the server takes at most {max(room, 0):,}"
            )
            self._outputs.append(
                Output(submit.id, end="rejected", reason=reason, excuses=self._excuses.too_long)
            )
            return
        rid = self.live[submit.id] = f"r{len(self.request_names):09}"
        self.request_names[rid] = submit.id
        self._server.to_scheduler.send_pyobj(self._tokenized(rid, tokens, submit))

    def _tokenized(self, rid: str, tokens: "array[int]", submit: events.Submit) -> Any:
        sampling = source.find("sampling.sampling_params:SamplingParams")(
            max_new_tokens=submit.generate, temperature=0, stop_token_ids=list(submit.stop) or None
        )
        sampling.normalize(None)
        session = submit.session and self._io.SessionParams(id=self._session_id(submit.session))
        return self._io.TokenizedGenerateReqInput(
            rid=rid,
            input_text=None,
            input_ids=tokens,
            input_embeds=None,
            mm_inputs=None,
            token_type_ids=None,
            sampling_params=sampling,
            return_logprob=False,
            logprob_start_len=-1,
            top_logprobs_num=0,
            token_ids_logprob=None,
            stream=True,
            session_params=session,
            priority=submit.priority,
        )

    def _abort(self, name: str) -> str | None:
        if self._held.pop(name, None):
            self._outputs.append(Output(name, end="abort"))
        elif name not in self.live:
            return "the request is not in the engine"
        elif name in self._aborted:
            return "the request is already being aborted"
        else:
            self._aborted.add(name)
            self._server.to_scheduler.send_pyobj(self._io.AbortReq(rid=self.live[name]))
        return None

    def _session_id(self, name: str) -> str:
        session_id = self._session_ids.setdefault(name, f"s{len(self._session_ids):09}")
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
        name = self.request_names[rid]
        if name not in self.live:
            return  # The real front end has forgotten it too.
        end: End | None = None if finish is None else finish["type"]
        reason, excuses = "", None
        if finish is not None:
            del self.live[name]
            if end == "abort" and (finish.get("status_code") or name not in self._aborted):
                # SGLang runs some of these on a dummy prompt. The client gets only the error.
                end, tokens, reason = "rejected", (), self._in_users_terms(finish.get("message"))
                excuses = self._excuses.of(finish.get("message") or "")
        context = self.contexts.pop(name, None) if tokens or end else None
        self._outputs.append(
            Output(name, tokens, end, context if tokens else None, reason, excuses)
        )

    def _in_users_terms(self, message: str | None) -> str:
        names = self.session_names | self.request_names
        return _OUR_ID.sub(lambda found: names.get(found[0], found[0]), message or "")


def _tokens_at(reply: Any, index: int) -> tuple[int, ...]:
    if hasattr(reply, "output_ids"):
        return tuple(reply.output_ids[index])
    start, end = reply.output_ids_offsets[index : index + 2]
    return tuple(map(int, reply.output_ids_flat[start:end]))
