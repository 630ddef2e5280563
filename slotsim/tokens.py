"""The stand-in model's arithmetic: a rolling hash of the tokens, and the token that follows it.

Every backend keeps this hash in its real state and KV storage. So each cached state and each
output has one right value, which the invariants know without asking the engine.

The hash after a prefix is the sum of one term per token, modulo a prime. A sum is a `cumsum` on
a device, so a forward never has to loop on the host.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

MODULUS = 2**31 - 1
"""Hashes are below this, so the product of two fits in int64. No tokens hash to 0."""

TOKEN_LIMIT = 1_000_000
"""Token ids are below this; SGLang keeps larger ones for multimodal padding."""

OUTPUT_TOKENS = range(10, 18)
"""All that the model can say. It is few, so that a stop token is soon met."""

Integers = TypeVar("Integers", bound=Any)
"""An int, or an int64 array or tensor: the same arithmetic serves all three."""


def term(token: Integers, position: Integers) -> Integers:
    """What the token at this position, counted from 0, adds to the hash."""
    mixed: Any = (token * 1_103_515_245 + position * 715_827_883 + 12_345) % MODULUS
    mixed = (mixed * mixed + token) % MODULUS
    result: Integers = (mixed * mixed + position) % MODULUS
    return result


def next_token(hashed: Integers) -> Integers:
    """The token that the model picks after the prefix with this hash."""
    token: Integers = OUTPUT_TOKENS.start + hashed % len(OUTPUT_TOKENS)
    return token


def running_hashes(tokens: Sequence[int], *, start: int = 0, seed: int = 0) -> NDArray[np.int64]:
    """The hash after each of `tokens`, which follow `start` tokens that hash to `seed`."""
    positions = np.arange(start, start + len(tokens), dtype=np.int64)
    terms = term(np.asarray(tokens, dtype=np.int64), positions)
    hashes: NDArray[np.int64] = (seed + terms.cumsum()) % MODULUS
    return hashes


def continuation(prompt: Sequence[int], count: int) -> tuple[int, ...]:
    """The first `count` tokens that a correct engine generates after `prompt`."""
    hashed = int(running_hashes(prompt)[-1]) if len(prompt) else 0
    output = []
    for position in range(len(prompt), len(prompt) + count):
        output.append(next_token(hashed))
        hashed = (hashed + term(output[-1], position)) % MODULUS
    return tuple(output)
