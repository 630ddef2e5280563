"""Tell whose a log or a launch command is. A report on one engine may well name another."""

import re

from msgspec import Struct

_COMMENT = re.compile(rb"(?<!\S)# .*")


class Signs(Struct, frozen=True, kw_only=True):
    """Patterns for text in lower case and without white space."""

    output: bytes
    command: bytes
    flags: bytes
    """Those that no other engine has."""

    def __call__(self, start: bytes) -> float:
        """What the engine printed counts for more than a command, and that more than a mention."""
        text = _squeezed(start)
        if re.search(self.output, text):
            return 0.75
        if re.search(self.command, _squeezed(_COMMENT.sub(b"", start))):
            return 0.5
        return 0.25 * bool(re.search(self.command, text) or re.search(self.flags, text))


def _squeezed(data: bytes) -> bytes:
    return data.lower().translate(None, b" \t\r\n")
