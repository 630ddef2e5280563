"""Prompts as text: token ids, with `t*n` for a run of n."""

import functools
import itertools
import re
from collections.abc import Iterable

from slotsim.scenarios.limits import MAX_PROMPT_TOKENS
from slotsim.tokens import TOKEN_LIMIT

Runs = tuple[tuple[int, int], ...]
"""Pairs of a token and its count."""

_RUN = re.compile(r"([0-9]{1,18})(?:\*([0-9]{1,18}))?")


@functools.lru_cache(maxsize=256)
def parse_runs(text: str) -> Runs:
    """The runs in a prompt. A wrong one raises ValueError, to which the reader adds the place."""
    runs = []
    for word in "*".join(part.strip() for part in text.split("*")).replace(",", " ").split():
        match = _RUN.fullmatch(word)
        if match is None:
            raise ValueError(
                f"{word[:40]!r} in the prompt is not a token id. "
                'Write ids and runs, such as "7 42*128"'
            )
        token, count = int(match[1]), int(match[2] or 1)
        if token >= TOKEN_LIMIT:
            raise ValueError(f"token id {token} is too large. Use ids below {TOKEN_LIMIT:,}")
        if count:
            runs.append((token, count))
    length = sum(count for _, count in runs)
    if not 1 <= length <= MAX_PROMPT_TOKENS:
        raise ValueError(f"the prompt has {length:,} tokens. Use 1 to {MAX_PROMPT_TOKENS:,}")
    return tuple(runs)


def prompt_length(text: str) -> int:
    return sum(count for _, count in parse_runs(text))


def expand(runs: Runs) -> tuple[int, ...]:
    tokens: list[int] = []
    for token, count in runs:
        tokens += [token] * count
    return tuple(tokens)


def format_runs(runs: Iterable[tuple[int, int]]) -> str:
    """Runs as text, with neighbours of one token joined and empty ones left out."""
    groups = itertools.groupby((run for run in runs if run[1] > 0), key=lambda run: run[0])
    joined = ((token, sum(count for _, count in group)) for token, group in groups)
    return " ".join(f"{token}*{count}" if count > 1 else str(token) for token, count in joined)


def format_tokens(tokens: Iterable[int]) -> str:
    return format_runs((token, len(list(group))) for token, group in itertools.groupby(tokens))
