"""What the words of a bug report say of the release or the command that they stand beside."""

import re

NEGATION = re.compile(
    r"(?<![\w/=.-])(?:no|not|never|neither|nor|without|cannot"
    r"|(?:do|does|did|is|was|are|were|ca|wo|could|has|have|had)n'?t)(?![\w/=-])",
    re.IGNORECASE,
)
_WORKS = re.compile(
    r"(?<!\bam )(?<!'m )(?<!\bare )(?<!'re )(?<!\bi )(?<!\bwe )(?<!been )"
    r"\b(?:work(?:s|ed|ing(?! example)|around)?|fine(?![- ]?tun)|ok|good|fixed|passe[sd]"
    r"|downgrad\w+ to)\b"
)
_FAILS = re.compile(r"\b(?:stopped|fail|crash|broke|leak(?:s|ed|ing))")
_SHOWS = re.compile(
    r"happen|occur|appear(?!s? to\b)|see[ns]?\b|show|reproduc|trigger|affect|fail|crash|leak|issue"
    r"|problem|bug|exist|present|observ|encounter|saw\b"
    r"|(?:get|hit) (?:it|this|that)(?= (?:error|on|in|with)\b| *$)"
)
_ARTICLE = r"(?: (?:a|an|any|the|this))?"
_GOVERNED = (
    r"(?: (?:be|been|able|to|get it))*"
    r"(?: (?!(?:and|but|it|still|also|then|just|only)\b)[\w'-]+){0,2}"
)
"""What may stand between a negation and the word that it denies."""


def names_a_fault(clause: str) -> bool:
    return re.search(rf"\b(?:{_SHOWS.pattern})", clause) is not None


def says_it_works(clause: str) -> bool:
    """Whether a clause in lower case says that a thing works, or that a fault does not show."""
    for negation in NEGATION.finditer(clause):
        # "Without" takes a noun, and the sentence's own verb comes after that.
        takes_a_noun, rest = negation[0] == "without", clause[negation.end() :]
        if re.match(rf"{_ARTICLE if takes_a_noun else _GOVERNED} (?:{_SHOWS.pattern})", rest):
            return True
        if not takes_a_noun and _WORKS.search(rest.partition(",")[0]):
            return False
    return bool(_WORKS.search(clause)) and not _FAILS.search(clause)
