"""What vLLM's API server does between its clients and the engine core."""

from collections.abc import Iterable
from typing import Any

from vllm.sampling_params import SamplingParams
from vllm.v1.engine import EngineCoreRequest

from slotsim.backend.vllm.settings import LENGTH, REQUESTS
from slotsim.backend.vllm.translation import PRIORITIES, QUEUE
from slotsim.invariants.step import Excuse, Output
from slotsim.scenarios.events import Submit
from slotsim.scenarios.settings import Config

_ENDS: dict[str, Any] = {"stop": "stop", "length": "length", "abort": "abort"}


class Frontend:
    def __init__(self, config: Config) -> None:
        self.unanswered: dict[str, Submit] = {}
        """With the event that sent each. Outputs for any other request are dropped."""
        self.cached_tokens: dict[str, int] = {}
        self._config = config
        self._arrivals = 0

    def rejection(self, sample: Submit) -> Output | None:
        longest, queue = int(self._config[LENGTH]), self._config.get(QUEUE)
        if len(sample.tokens) >= longest:
            reason = f"the prompt leaves no room for an answer in max_model_len ({longest})"
            excuse = Excuse("too-long", longest)
        elif queue and len(self.unanswered) >= int(queue) + int(self._config[REQUESTS]):
            reason, excuse = "the queue is full", Excuse("queue-full", int(queue))
        else:
            return None
        return Output(sample.id, end="rejected", reason=reason, excuses=(excuse,))

    def request(self, sample: Submit, event: Submit) -> Any:
        self.unanswered[sample.id] = event
        self._arrivals += 1
        tokens, priority = list(sample.tokens), sample.priority or 0
        parameters = SamplingParams(
            max_tokens=min(sample.generate, int(self._config[LENGTH]) - len(tokens)),
            temperature=0,
            stop_token_ids=[] if sample.ignore_eos else list(sample.stop),
            ignore_eos=sample.ignore_eos,
            prompt_logprobs=None if sample.logprob_start is None else 0,
        )
        return EngineCoreRequest(
            request_id=sample.id,
            prompt_token_ids=tokens,
            mm_features=None,
            sampling_params=parameters,
            pooling_params=None,
            arrival_time=float(self._arrivals),
            lora_request=None,
            cache_salt=sample.cache_salt,
            data_parallel_rank=None,
            # In vLLM a lower number goes first, and under the shared switch a higher one.
            priority=-priority if self._config.get(PRIORITIES) else priority,
        )

    def abort(self, name: str) -> Output:
        """A client is answered at once, whatever the core still sends."""
        del self.unanswered[name]
        return Output(name, end="abort")

    def answers(self, batches: Iterable[Any]) -> tuple[Output, ...]:
        outputs = (output for batch in batches for output in batch.outputs)
        return tuple(self._answer(each) for each in outputs if each.request_id in self.unanswered)

    def _answer(self, output: Any) -> Output:
        name, tokens, finish = output.request_id, output.new_token_ids, output.finish_reason
        end = None if finish is None else _ENDS.get(str(finish), "rejected")
        if end:
            del self.unanswered[name]
        if end == "rejected":
            return Output(name, tuple(tokens), end, reason=f"finish reason {finish}", excuses=())
        return Output(name, tuple(tokens), end, cached_tokens=self.cached_tokens.pop(name, None))
