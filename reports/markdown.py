"""Put any text into Markdown as code."""

import re


def ticks(words: str, least: int) -> str:
    """More backticks than the words have in a row, so that the words cannot close the code."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", words))])


def fenced(language: str, body: str) -> str:
    fence = ticks(body, 3)
    return f"{fence}{language}\n{body}\n{fence}"
