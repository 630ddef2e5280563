"""What the words of a bug report say of the release or the command that they stand beside."""

import re

NEGATION = re.compile(
    r"(?<![\w/=.-])(?:no|not|never|neither|nor|without|cannot"
    r"|(?:do|does|did|is|was|are|were|ca|wo|could|has|have|had)n'?t)(?![\w/=-])",
    re.IGNORECASE,
)
_WORKS = re.compile(
    r"(?<!\bam )(?<!'m )(?<!\bare )(?<!'re )(?<!\bi )(?<!\bwe )(?<!been )"
    r"\b(?:work(?:s|ed|ing|around)?|fine(?![- ]?tun)|ok|good|fixed|passe[sd]|downgrad\w+ to)\b"
)
_FAILS = re.compile(r"\b(?:stopped|fail|crash|broke|leak(?:s|ed|ing))")
_SHOWS = re.compile(
    r"\b(?:happen|occur|appear|see|show|reproduc|trigger|affect|fail|crash|leak|issue|problem|bug)"
)


def says_it_works(clause: str) -> bool:
    """Whether a clause in lower case says that a thing works, or that a fault does not show."""
    if negation := NEGATION.search(clause):
        return _SHOWS.search(clause, negation.end()) is not None
    return bool(_WORKS.search(clause)) and not _FAILS.search(clause)
