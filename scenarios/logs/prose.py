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
    r"|problem|bug|(?:get|hit) (?:it|this|that)\b(?! to\b| work| runn)"
)
_ARTICLE = r"(?: (?:a|an|any|the|this))?"
_GOVERNED = (
    r"(?: (?:be|been|able|to|get it))*"
    r"(?: (?!(?:and|but|it|still|also|then|just|only)\b)[\w'-]+){0,2}"
)
"""What may stand between a negation and the word that it denies."""


def says_it_works(clause: str) -> bool:
    """Whether a clause in lower case says that a thing works, or that a fault does not show."""
    if _denies(clause, _SHOWS):
        return True
    return bool(_WORKS.search(clause)) and not (_FAILS.search(clause) or _denies(clause, _WORKS))


def _denies(clause: str, word: re.Pattern[str]) -> bool:
    for negation in NEGATION.finditer(clause):
        # "Without" takes a noun, and the sentence's own verb comes after that.
        gap = _ARTICLE if negation[0] == "without" else _GOVERNED
        if re.match(rf"{gap} (?:{word.pattern})", clause[negation.end() :]):
            return True
    return False
