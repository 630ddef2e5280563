"""Keep a stranger's scenario safe to run: it may not name a path, an address or code to load."""

import re

from slotsim.errors import ScenarioError
from slotsim.scenarios.settings import Value

RELEASE = re.compile(r"[0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}(\.post[0-9]{1,4}|rc[0-9]{1,4})?")

_UNSAFE_WORDS = frozenset(
    {
        *("path", "paths", "dir", "dirs", "directory", "folder", "file", "files", "filename"),
        *("host", "hosts", "addr", "address", "url", "urls", "uri", "endpoint", "endpoints"),
        *("ip", "port", "ports", "socket", "remote", "code", "plugin", "plugins", "module"),
        *("loader", "hook", "hooks", "class", "cls", "template", "config", "custom", "storage"),
        *("model", "tokenizer", "dump", "export", "key", "password", "secret"),
    }
)
_PLAIN_WORD = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")


def why_unsafe(key: str, value: Value) -> str | None:
    """Why a server argument cannot be in a scenario, or None if it can."""
    # A count "per path" is about the radix tree's paths. A search draws one, so it must read back.
    words = key.removesuffix("_per_path") if type(value) is int else key
    if _UNSAFE_WORDS.intersection(words.split("_")):
        return f"{key} names a path, an address, a port or code to load"
    if isinstance(value, str) and not _PLAIN_WORD.fullmatch(value):
        return f"{key} is not a plain word, so it could name a path, an address or code to load"
    return None


def check_argument(key: str, value: Value) -> None:
    reason = why_unsafe(key, value)
    if reason:
        raise ScenarioError(
            f"{reason}. A scenario takes scheduling and cache arguments only, so remove it.",
            ("config", key),
        )


def check_release(engine: str) -> None:
    if not RELEASE.fullmatch(engine):
        raise ScenarioError(
            'a scenario can name only a published release, such as "0.5.22". '
            "Give a path with --engine.",
            ("replay", "engine"),
        )
