"""Each client gets the one right answer for its prompt, and no more than it asked for."""

import numpy as np

from slotsim.invariants.step import Output
from slotsim.invariants.violation import Violation
from slotsim.scenarios.events import Submit
from slotsim.tokens import MODULUS, continuation, next_token, running_hashes, term


class Answer:
    """What one client has asked, and how far the engine's answer has come."""

    def __init__(self, submit: Submit) -> None:
        self.submit = submit
        self.prompt = submit.tokens
        self.token_count = 0
        self._hash: int | None = None
        self._stopped = False

    def check(self, output: Output) -> list[Violation]:
        problem = self._take_context(output) or self._take_tokens(output)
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
        if output.context[-len(self.prompt) :] != self.prompt:
            return "was run on a prompt that does not end with its own turn"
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
            self._stopped = token in self.submit.stop
        return None
