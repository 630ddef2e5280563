"""Each client gets the one right answer for its prompt, and no more than it asked for."""

import numpy as np

from slotsim.invariants.step import Output
from slotsim.invariants.violation import Violation
from slotsim.scenarios.events import Submit
from slotsim.tokens import MODULUS, continuation, next_token, running_hashes, term

_OUTPUTS_AFTER_ABORT = 4
"""More than the forwards that can be in flight, or planned, when an abort arrives."""


class Answer:
    """What one client has asked, and how far the engine's answer has come."""

    def __init__(self, submit: Submit, history: tuple[int, ...] | None = None) -> None:
        """`history` is what a plain session's turn goes on from."""
        self.submit = submit
        self.prompt = (history or ()) + submit.tokens
        self.is_whole = submit.session is None or history is not None
        """False for a streaming turn, whose history is for the engine to tell."""
        self.token_count = 0
        self._hash: int | None = None
        self._stopped = False
        self._outputs_left: int | None = None

    def abort(self) -> None:
        """All requests have been aborted, and this one was surely among them."""
        if self._outputs_left is None:
            self._outputs_left = _OUTPUTS_AFTER_ABORT

    def transcript(self) -> tuple[int, ...]:
        return self.prompt + continuation(self.prompt, self.token_count)

    def check(self, output: Output) -> list[Violation]:
        problem = self._take_context(output) or self._take_tokens(output)
        return self.violations(problem or self._take_end(output))

    def violations(self, problem: str | None) -> list[Violation]:
        if problem is None:
            return []
        message = f"request {self.submit.id} {problem}"
        return [Violation("content", None, (), message, requests=(self.submit.id,))]

    def depth_of(self, hashed: int) -> int | None:
        """How many of this request's tokens give that hash. A forward may run past the answer."""
        tokens = self.prompt + continuation(self.prompt, self.token_count + 8)
        depths = np.flatnonzero(running_hashes(tokens) == hashed)
        return int(depths[0]) + 1 if len(depths) else None

    def _take_context(self, output: Output) -> str | None:
        if output.context is None or self._hash is not None:
            return None
        if output.context[-len(turn := self.submit.tokens) :] != turn:
            return "was run on a prompt that does not end with its own turn"
        if self.is_whole and self.submit.session is not None and output.context != self.prompt:
            return (
                f"was run on {len(output.context):,} tokens that are not the {len(self.prompt):,} "
                "of its session's last finished turn and its own"
            )
        self.prompt = output.context
        return None

    def _take_tokens(self, output: Output) -> str | None:
        for token in output.tokens:
            if self._hash is None:
                self._hash = int(running_hashes(self.prompt)[-1])
            if self._stopped:
                return "got tokens after its stop token"
            if self.token_count == self.submit.generate:
                return f"got more than the {self.submit.generate} tokens that it asked for"
            if token != next_token(self._hash):
                return (
                    f"got {token} as output token {self.token_count + 1}, "
                    f"where {next_token(self._hash)} is right"
                )
            self._hash = (self._hash + term(token, len(self.prompt) + self.token_count)) % MODULUS
            self.token_count += 1
            self._stopped = token in self.submit.stop and not self.submit.ignore_eos
        return None

    def _take_end(self, output: Output) -> str | None:
        if output.end == "stop" and self.submit.ignore_eos:
            return "was ended by a stop token in spite of ignore_eos"
        if self._outputs_left is not None and output.tokens:
            self._outputs_left -= 1
            if self._outputs_left < 0:
                return "goes on decoding after abort_all"
        return None
