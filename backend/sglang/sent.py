"""What the stand-in front end remembers of each request and session, and a request's message."""

from array import array
from dataclasses import dataclass
from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.clock import CLOCK
from slotsim.scenarios.events import Submit


@dataclass(slots=True)
class Conversation:
    """A session, from one `open` to the next of the same name."""

    streaming: bool
    timeout_ms: float | None
    active_ms: float
    """SGLang has surely seen it in use at this time, or later."""
    last_rid: str | None = None
    """The turn that finished last."""
    is_closed: bool = False
    """By its client, and not by a timeout."""

    @property
    def is_overdue(self) -> bool:
        """Whether a close now is its timeout's, and not the client's of it or of an earlier one."""
        idle_ms = CLOCK.elapsed_ms - self.active_ms
        return not self.is_closed and self.timeout_ms is not None and idle_ms >= self.timeout_ms


@dataclass(slots=True)
class Sent:
    """One request to the scheduler."""

    submit: Submit
    event: Submit
    """The scenario's. It differs for a sample or a warm-up."""
    conversation: Conversation | None = None
    parent_rid: str | None = None
    """The turn that a plain session's client names, to go on from it."""
    sent_ms: float = 0
    record: Any = None
    """SGLang's own, from its arrival until its first answer."""
    context: tuple[int, ...] | None = None
    """A turn's whole prompt, as SGLang has joined it, until its first answer."""
    may_abort: bool = False
    """The client has asked for that, of this request or of all."""
    abort_sent: bool = False

    @property
    def is_warm_up(self) -> bool:
        return self.event.n > 1 and self.submit.id == self.event.warm_up.id

    def message(self, rid: str, session_id: str | None) -> Any:
        """What a tokenizer manager makes of it."""
        submit, io = self.submit, source.module("managers.io_struct")
        sampling = source.find("sampling.sampling_params:SamplingParams")(
            max_new_tokens=submit.generate,
            temperature=0,
            stop_token_ids=list(submit.stop) or None,
            ignore_eos=submit.ignore_eos,
            n=self.event.n,
        )
        sampling.normalize(None)
        return io.TokenizedGenerateReqInput(
            rid=rid,
            input_text=None,
            input_ids=array("q", submit.tokens),
            input_embeds=None,
            mm_inputs=None,
            token_type_ids=None,
            sampling_params=sampling,
            return_logprob=submit.logprob_start is not None,
            logprob_start_len=-1 if submit.logprob_start is None else submit.logprob_start,
            top_logprobs_num=0,
            token_ids_logprob=None,
            stream=not self.is_warm_up,
            session_params=session_id and io.SessionParams(id=session_id, rid=self.parent_rid),
            priority=submit.priority,
            cache_salt=submit.cache_salt,
            bootstrap_host=_fake_host() if submit.skip_insert else None,
        )


def _fake_host() -> str:
    """Naming it is a client's one way to stay out of the cache. Nothing ever connects to it."""
    host: str = source.find(
        "disaggregation.mode:FAKE_BOOTSTRAP_HOST", "disaggregation.utils:FAKE_BOOTSTRAP_HOST"
    )
    return host
